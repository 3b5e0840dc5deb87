# Alerting rules for Prometheus, to start from. They expect the scrape job to be called "trueup".
groups:
  - name: trueup
    rules:
      - alert: TrueupDown
        expr: up{job="trueup"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "trueup on {{ $labels.instance }} does not answer, and the source keeps its log meanwhile."

      - alert: TrueupNotReady
        expr: trueup_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} cannot do its work; `trueup status` says why."

      # Such as more WAL held on the source than `max_retained_log` allows.
      - alert: TrueupProblem
        expr: trueup_problems > 0 unless trueup_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has a problem that its status page describes."

      # A blocked table does not count for the lag. A slow ALTER blocks one for a while.
      - alert: TrueupTableBlocked
        expr: trueup_table_state{state="blocked"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is blocked, and the source keeps its log meanwhile; `trueup status` says why."

      - alert: TrueupTableParked
        expr: trueup_table_state{state="parked"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} is parked; `trueup status` says what mends it."

      - alert: TrueupLagging
        expr: trueup_lag_seconds > 300 unless ignoring (stream) trueup_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind."

      # The lag is left out while it is not known, which is expected only during a snapshot.
      - alert: TrueupLagUnknown
        expr: >
          trueup_ready == 1
          unless ignoring (stream) trueup_lag_seconds
          unless ignoring (state) trueup_tables{state=~"copying|copied"} > 0
          unless trueup_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "How far {{ $labels.pipeline }} is behind is not known."

      # This one also works during a snapshot.
      - alert: TrueupBacklog
        expr: trueup_lag_bytes > 2^30 unless ignoring (stream) trueup_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has {{ $value | humanize1024 }}B of log to go."

      # Set this well below the source's free disk and its max_slot_wal_keep_size.
      - alert: TrueupLogHeld
        expr: >
          trueup_retained_log_bytes > 10 * 2^30
          or trueup_retained_log_bytes > ignoring (stream) group_left 0.8 * trueup_retained_log_limit_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The source keeps {{ $value | humanize1024 }}B of log for {{ $labels.pipeline }}."

      - alert: TrueupLeftPaused
        expr: trueup_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has been paused for an hour."

      - alert: TrueupVerificationFailed
        expr: trueup_verification_ok == 0
        labels: {severity: critical}
        annotations:
          summary: "A table of {{ $labels.pipeline }} has not passed its latest verification; the status page names it."

      # For `verify_every: 24h`. The table that was verified longest ago counts.
      - alert: TrueupVerificationOverdue
        expr: >
          time() - (min without (table) (trueup_table_verification_timestamp_seconds)
                    or trueup_verification_timestamp_seconds) > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A table of {{ $labels.pipeline }} has not been verified for two days."

      - alert: TrueupValuesReplaced
        expr: increase(trueup_unfit_values_total[15m]) > 0 unless trueup_preserved_values_total > 0
        labels: {severity: warning}
        annotations:
          summary: "Values of {{ $labels.table }} do not fit, and were replaced as `on_unfit_value` says."

      # Such a counter appears with its first count, which increase() does not see.
      - alert: TrueupDeadLetters
        expr: >
          increase(trueup_plugin_total{name=~".*dead_letters"}[15m]) > 0
          or (trueup_plugin_total{name=~".*dead_letters"} unless trueup_plugin_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} has set records aside that it cannot read."
