# trueup and its peers. Each has some of these, which take a name for its files and slots, and then the race:
#   WHO_copy     copies the tables, timed
#   WHO_join     does so untimed, and stops
#   WHO_catch    then reads the backlog, timed
# shellcheck shell=bash disable=SC2154 # the variables are shared with the other files here

# pipeline NAME [OPTION OF THE SOURCE]: into the server of that name if there is one, else embedded.
# `whole_source` replaces the source's keys, and `sink_option` adds one to the sink's.
pipeline() {
    local sink="path: $1.data" source="plugin: postgres, url: 'postgresql://postgres@127.0.0.1:$PGPORT/bench'"
    [ -z "${mysql_port:-}" ] || source="plugin: mysql, url: 'mysql://cdc@127.0.0.1:$mysql_port/bench', password: '\${PGPASSWORD}'"
    [ -z "${ports[$1]:-}" ] || sink="url: 'https://127.0.0.1:${ports[$1]}', ca_file: server.crt, user: default, password: '\${PGPASSWORD}'"
    printf '%s\n' "name: $1" "sink: {plugin: clickhouse, $sink${sink_option:+, $sink_option}}" \
        "source: {${whole_source:-$source}${2:+, $2}}" >"$1.yaml"
}

judge_trueup() { judge "$1" "$("$trueup" query "$1.yaml" "$(sums_in "$1")")"; }

# run_trueup NAME RACE CONTENDER
run_trueup() {
    timed "$2" "$3" "$trueup" run "$1.yaml" --until-caught-up
    judge_trueup "$1"
}

embedded_copy() { pipeline "$1" && run_trueup "$1" "$2" "trueup, embedded"; }
embedded_join() { pipeline "$1" "${2:-}" && quietly "$trueup" run "$1.yaml" --until-caught-up; }
embedded_catch() { run_trueup "$1" "$2" "trueup, embedded"; }

https_copy() {
    clickhouse_start "$1"
    pipeline "$1"
    run_trueup "$1" "$2" "${3:-trueup, HTTPS}"
}

https_join() {
    clickhouse_start "$1"
    embedded_join "$@"
    clickhouse_stop "$1"
}

https_catch() {
    clickhouse_start "$1"
    run_trueup "$1" "$2" "${3:-trueup, HTTPS}"
}

streaming_join() { https_join "$1" "bulk_read: never"; }
streaming_catch() { https_catch "$1" "$2" "trueup, HTTPS, bulk_read: never"; }

former_copy() { trueup=$former https_copy "$1" "$2" "trueup at $release, HTTPS"; }
former_join() { trueup=$former https_join "$1"; }
former_catch() { trueup=$former https_catch "$1" "$2" "trueup at $release, HTTPS"; }

# The statements by which trueup creates the tables and their views, a line each.
target_ddl() {
    pg_dump --schema-only -T every_table -N trueup_ddl | "$trueup" ddl --from postgres --to clickhouse 2>/dev/null | grep '^CREATE'
}

# The least that ClickHouse must do for the small tables: four clients create them and their views, and insert the rows.
clients_copy() {
    local part
    clickhouse_start "$1"
    ask "$1" "CREATE DATABASE $1"
    target_ddl >"$1.ddl"
    printf '%s\n' "${tables[@]}" |
        sed "s/.*/SELECT 'INSERT INTO & VALUES ' || string_agg(format('(%s,%s,%L,1,0)', id, n, note), ',') FROM &;/" | sql >"$1.rows"
    for part in 0 1 2 3; do
        awk "int((NR - 1) / 2) % 4 == $part" "$1.ddl" | requests "$1" >"$1.$part.creates"
        awk "NR % 4 == $part" "$1.rows" | requests "$1" >"$1.$part.inserts"
    done
    waited "$2" "four plain clients" create_and_insert "$1"
    judge "$1" "$(ask "$1" "$(sums_in "$1")")"
}

create_and_insert() { send "$1".?.creates && send "$1".?.inserts; }

# ClickHouse's table function fills tables like trueup's.
function_copy() {
    local table
    clickhouse_start "$1"
    ask "$1" "CREATE DATABASE $1"
    {
        target_ddl | grep '^CREATE TABLE'
        for table in "${tables[@]}"; do
            echo "INSERT INTO $table SETTINGS optimize_on_insert = 0 SELECT *, 1, 0 FROM postgresql('127.0.0.1:${read_port:-$PGPORT}', 'bench', '$table', 'postgres', '$PGPASSWORD');"
        done
    } | requests "$1" >"$1.requests"
    waited "$2" "postgresql()" send "$1.requests"
    judge "$1" "$(ask "$1" "$(sums_in "$1")")"
}

# It has made its copy once its tables can be read and it has let go of its snapshot.
materialize() {
    local end=$((SECONDS + 600))
    quietly ask "$1" "CREATE DATABASE $1 ENGINE =
        MaterializedPostgreSQL('127.0.0.1:$PGPORT', 'bench', 'postgres', '$PGPASSWORD') SETTINGS
        materialized_postgresql_use_unique_replication_consumer_identifier = 1,
        materialized_postgresql_tables_list = '$(IFS=, && echo "${tables[*]}")'" allow_experimental_database_materialized_postgresql=1
    until [ "$(ask "$1" "SELECT count() FROM system.tables WHERE database = '$1'")" = ${#tables[@]} ] &&
        ask "$1" "SELECT 1 FROM $1.${tables[-1]} LIMIT 0" &>/dev/null &&
        [ -z "$(sql -c "SELECT pid FROM pg_stat_activity WHERE query LIKE 'CREATE_REPLICATION_SLOT%' AND backend_xmin IS NOT NULL")" ]; do
        [ "$SECONDS" -lt "$end" ] || die "MaterializedPostgreSQL has not made its copy: $(cat "$1.server")"
        sleep 0.2
    done
}

materialized_copy() {
    clickhouse_start "$1"
    waited "$2" MaterializedPostgreSQL materialize "$1"
    judge "$1" "$(ask "$1" "$(sums_in "$1")")"
}

# It has no command that ends when it has caught up. So it is frozen, and is done once its slot is at the end.
materialized_join() {
    clickhouse_start "$1"
    sql -c "SELECT slot_name FROM pg_replication_slots" >"$1.others"
    materialize "$1"
    sql -c "SELECT slot_name FROM pg_replication_slots" | grep -vxFf "$1.others" >"$1.slot"
    kill -STOP "${servers[$1]}"
}

thaw_and_await() {
    kill -CONT "${servers[$1]}"
    quietly sql -c "SET statement_timeout = '10min'" -c "DO \$\$ BEGIN
        WHILE (SELECT confirmed_flush_lsn < '$last_begin' FROM pg_replication_slots WHERE slot_name = '$(cat "$1.slot")')
        LOOP PERFORM pg_sleep(0.05); COMMIT; END LOOP; END \$\$"
}

materialized_catch() {
    waited "$2" MaterializedPostgreSQL thaw_and_await "$1"
    judge "$1" "$(ask "$1" "$(sums_in "$1")")"
}

# debezium NAME SNAPSHOT_MODE ROWS [RACE]: it counts the rows, and keeps its own time, without its start.
debezium() {
    local seconds cpu
    local source=(connector.class=io.debezium.connector.postgresql.PostgresConnector "database.port=$PGPORT"
        database.user=postgres database.dbname=bench plugin.name=pgoutput "slot.name=$1" publication.name=peers
        'table.include.list=public[.].*')
    [ -z "${mysql_port:-}" ] || source=(connector.class=io.debezium.connector.mysql.MySqlConnector "database.port=$mysql_port"
        database.user=cdc database.server.id=77 database.include.list=bench include.schema.changes=false
        schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
        "schema.history.internal.file.filename=$1.history")
    printf '%s\n' "name=$1" topic.prefix=bench "${source[@]}" database.hostname=127.0.0.1 "database.password=$PGPASSWORD" \
        "snapshot.mode=$2" "offset.storage.file.filename=$1.offsets" heartbeat.interval.ms=1000 \
        tombstones.on.delete=false max.batch.size=16384 max.queue.size=65536 poll.interval.ms=10 >"$1.properties"
    sync
    /usr/bin/time -o timing -f %M timeout 900 java -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp "$jars/*" "$root/bench/debezium/Discard.java" "$1.properties" "$3" \
        >"$1.out" 2>"$1.errors" || die "Debezium has failed: $(cat "$1.errors")"
    read -r seconds cpu <"$1.out"
    [ -z "${4:-}" ] || note "$4" "Debezium, discarding" "$seconds" "$cpu" "$(cat timing)"
}

debezium_copy() { debezium "$1" initial "$rows" "$2"; }
debezium_join() { debezium "$1" no_data 0; }
debezium_catch() { debezium "$1" no_data "$changes" "$2"; }

# What the source's own programs take to throw the rows away.
floor_copy() {
    printf 'COPY %s TO STDOUT (FORMAT binary);\n' "${tables[@]}" >"$1.sql"
    timed "$2" "COPY into /dev/null" psql -Xq -v ON_ERROR_STOP=1 -f "$1.sql" -o /dev/null
}

floor_join() { quietly sql -c "SELECT pg_create_logical_replication_slot('$1', 'pgoutput')"; }

floor_catch() {
    timed "$2" "pg_recvlogical into /dev/null" pg_recvlogical -d bench -S "$1" --start --no-loop --endpos "$log_end" \
        -F 0 -f /dev/null -o proto_version=1 -o publication_names=peers -o binary=true
}

query_join() { floor_join "$1"; }

query_catch() {
    timed "$2" "a bulk read into /dev/null" psql -Xq -v ON_ERROR_STOP=1 -o /dev/null -c "COPY (SELECT data FROM
        pg_logical_slot_get_binary_changes('$1', '$log_end', NULL, 'proto_version', '1', 'publication_names', 'peers',
        'binary', 'true')) TO STDOUT (FORMAT binary)"
}
