# For `promtool test rules`: each rule of docs/alerts.yml fires, and none for "well".
# "rests" is paused, which excuses its lag but not the log that it holds.
# "blind" has no lag, and only one of its tables was verified lately. "loads" has no lag because it takes a snapshot.
rule_files: [../../docs/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="trueup",pipeline="ill"}', values: 0x70}
      - {series: 'up{job="trueup",pipeline="well"}', values: 1x68 0 0}
      - {series: 'trueup_ready{pipeline="ill"}', values: 0x70}
      - {series: 'trueup_ready{pipeline="well"}', values: 1x67 0 0 0}
      - {series: 'trueup_ready{pipeline="blind"}', values: 1x70}
      - {series: 'trueup_ready{pipeline="loads"}', values: 1x70}
      - {series: 'trueup_tables{pipeline="blind",state="copying"}', values: 0x70}
      - {series: 'trueup_tables{pipeline="loads",state="copying"}', values: 1x70}
      - {series: 'trueup_verification_timestamp_seconds{pipeline="blind"}', values: 0x70}
      - {series: 'trueup_table_verification_timestamp_seconds{pipeline="blind",table="t"}', values: 0x70}
      - {series: 'trueup_table_verification_timestamp_seconds{pipeline="blind",table="u"}', values: -200000x70}
      - {series: 'trueup_problems{pipeline="ill"}', values: 1x70}
      - {series: 'trueup_problems{pipeline="rests"}', values: 1x70}
      - {series: 'trueup_problems{pipeline="well"}', values: 0x70}
      - {series: 'trueup_paused{pipeline="ill"}', values: 0x70}
      - {series: 'trueup_paused{pipeline="rests"}', values: 1x70}
      - {series: 'trueup_table_state{pipeline="ill",table="t",state="parked"}', values: 1x70}
      - {series: 'trueup_table_state{pipeline="ill",table="u",state="blocked"}', values: 1x70}
      - {series: 'trueup_table_state{pipeline="well",table="u",state="blocked"}', values: _x68 1 1 1}
      - {series: 'trueup_table_state{pipeline="well",table="t",state="copying"}', values: 1x70}
      - {series: 'trueup_lag_seconds{pipeline="ill",stream="main"}', values: 0+60x70}
      - {series: 'trueup_lag_seconds{pipeline="rests",stream="main"}', values: 0+60x70}
      - {series: 'trueup_lag_seconds{pipeline="well",stream="main"}', values: 2x70}
      - {series: 'trueup_lag_bytes{pipeline="ill",stream="main"}', values: 2000000000x70}
      - {series: 'trueup_lag_bytes{pipeline="rests",stream="main"}', values: 2000000000x70}
      - {series: 'trueup_lag_bytes{pipeline="well",stream="main"}', values: 9000x70}
      - {series: 'trueup_retained_log_bytes{pipeline="ill",stream="main"}', values: 20000000000x70}
      - {series: 'trueup_retained_log_bytes{pipeline="rests",stream="main"}', values: 900x70}
      - {series: 'trueup_retained_log_limit_bytes{pipeline="rests"}', values: 1000x70}
      - {series: 'trueup_retained_log_bytes{pipeline="well",stream="main"}', values: 700x70}
      - {series: 'trueup_retained_log_limit_bytes{pipeline="well"}', values: 1000x70}
      - {series: 'trueup_verification_ok{pipeline="ill"}', values: 0x70}
      - {series: 'trueup_verification_ok{pipeline="well"}', values: 1x70}
      - {series: 'trueup_verification_timestamp_seconds{pipeline="ill"}', values: -200000x70}
      - {series: 'trueup_verification_timestamp_seconds{pipeline="well"}', values: -90000x70}
      - {series: 'trueup_unfit_values_total{pipeline="ill",table="t"}', values: 0x65 1x4}
      - {series: 'trueup_unfit_values_total{pipeline="well",table="t"}', values: 5x70}
      - {series: 'trueup_unfit_values_total{pipeline="well",table="k"}', values: 0x65 1x4}
      - {series: 'trueup_preserved_values_total{pipeline="well",table="k"}', values: 0x65 1x4}
      - {series: 'trueup_plugin_total{pipeline="ill",name="kafka_dead_letters"}', values: _x65 1x5}
      - {series: 'trueup_plugin_total{pipeline="well",name="kafka_dead_letters"}', values: 3x70}
      - {series: 'trueup_plugin_total{pipeline="well",name="clickhouse_bytes_sent"}', values: 0+9x70}
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="TrueupDown",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupNotReady",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupProblem",pipeline="rests"}', value: 1}
          - {labels: '{alertname="TrueupTableBlocked",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupTableParked",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupLagging",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupLagUnknown",pipeline="blind"}', value: 1}
          - {labels: '{alertname="TrueupVerificationOverdue",pipeline="blind"}', value: 1}
          - {labels: '{alertname="TrueupBacklog",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupLogHeld",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupLogHeld",pipeline="rests"}', value: 1}
          - {labels: '{alertname="TrueupLeftPaused",pipeline="rests"}', value: 1}
          - {labels: '{alertname="TrueupVerificationFailed",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupVerificationOverdue",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupValuesReplaced",pipeline="ill"}', value: 1}
          - {labels: '{alertname="TrueupDeadLetters",pipeline="ill"}', value: 1}
