# What the scripts share. Source it; it defines `root`, `cache` and some functions.
# shellcheck shell=bash disable=SC2034 # the scripts use the variables

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Root's servers run as another user, who cannot enter root's home.
if [ "$(id -u)" = 0 ]; then
    cache=${TRUEUP_CACHE:-/var/cache/trueup}
else
    cache=${TRUEUP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trueup}
fi
release=f82aaea # 1.0.0
debezium_version=3.7.1.Final
jars=$cache/debezium-$debezium_version
registry_version=2.3.1.Final
registry=$cache/apicurio-$registry_version/apicurio-registry-app-$registry_version-runner.jar
mysql_version=${TRUEUP_TEST_MYSQL:-8.4}
emulator_version=0.4.0
emulator=$cache/local-bigquery-$emulator_version
fetcher=$root/packaging/trueup-fetch-clickhouse.in
chdb_version=$(sed -n 's/^version=//p' "$fetcher")
chdb=$cache/chdb-$chdb_version/libchdb.so
# The wheel of ClickHouse 24.8 is built for this one.
python=/usr/bin/python3.11
[ -x $python ] || python=python3

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }

# quietly COMMAND...: shows what the command prints only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { printf '%s\n' "$output" >&2; die "failed: $*"; }
}

# build FOLDER [CONFIGURE FLAG]...: builds in $root/FOLDER.
build() {
    local folder=$root/$1
    shift
    [ -x "$root/configure" ] || quietly autoreconf -i "$root"
    mkdir -p "$folder"
    if [ ! -f "$folder/Makefile" ] || [ "$(cat "$folder/flags" 2>/dev/null)" != "$*" ]; then
        [ ! -f "$folder/Makefile" ] || quietly make -C "$folder" clean
        [ ! -f "$root/config.status" ] || die "$root is configured in place; run 'make distclean' there first"
        (cd "$folder" && quietly "$root/configure" "$@")
        printf '%s\n' "$*" >"$folder/flags"
    fi
    quietly make -C "$folder" -j"$(nproc)"
}

# build_revision REVISION: builds that commit of git's history, and prints the path of its program.
build_revision() {
    local folder
    folder=$root/build/revision-$(git -C "$root" rev-parse --short "$1^{commit}") || die "git knows no revision $1"
    if [ ! -x "$folder/trueup" ]; then
        say "Building $1"
        mkdir -p "$folder"
        git -C "$root" archive "$1" | tar -x -C "$folder"
        (cd "$folder" && quietly autoreconf -i && quietly ./configure && quietly make -j"$(nproc)") || exit
    fi
    echo "$folder/trueup"
}

# clickhouse_library VERSION: where scripts/fetch-clickhouse has put it.
clickhouse_library() { echo "$cache/clickhouse-$1"/chdb/_chdb*.so; }

# test_variables POSTGRES_VERSION: tells the tests where their servers are. The version may be empty.
test_variables() {
    export TRUEUP_CHDB=${TRUEUP_CHDB:-$chdb}
    TRUEUP_TEST_CLICKHOUSE_24_8=$(clickhouse_library 24.8) TRUEUP_TEST_CLICKHOUSE_25_8=$(clickhouse_library 25.8)
    export TRUEUP_TEST_CLICKHOUSE_24_8 TRUEUP_TEST_CLICKHOUSE_25_8 TRUEUP_TEST_PYTHON=$python
    export TRUEUP_TEST_PGBIN=$cache/postgresql-$1/bin
    [ -n "$1" ] || TRUEUP_TEST_PGBIN=$(system_postgres)
    export TRUEUP_TEST_MYSQLBIN=$cache/mysql-$mysql_version/bin
    export TRUEUP_TEST_JARS=$jars TRUEUP_TEST_REGISTRY=$registry
    export TRUEUP_TEST_PGBOUNCER=$cache/pgbouncer
    export TRUEUP_TEST_EMULATOR=$emulator/bin/python
    TRUEUP_TEST_PROMTOOL=$("$root/scripts/fetch-promtool") || true
    export TRUEUP_TEST_PROMTOOL
    export UBSAN_OPTIONS=print_stacktrace=1
}

# build_tests POSTGRES_VERSION SANITIZERS: either may be empty. Installs and builds what the tests
# need, sets their variables, and enters the build's folder.
build_tests() {
    local folder=build/test flags=(--enable-werror --enable-fault-hooks)
    [ -z "$2" ] || folder=build/${2%%,*} flags+=("--enable-sanitizers=$2" "CFLAGS=-O1 -g")
    "$root/scripts/setup" --tests ${1:+--postgres "$1"}
    test_variables "$1"

    say "Building in $folder"
    build "$folder" "${flags[@]}" --enable-source-{postgres,mysql,kafka,odbc} --enable-sink-{clickhouse,postgres,kafka,bigquery,doris} \
        --enable-parser-postgres --enable-parser-mysql --enable-verifier-checksum --enable-verifier-auto_diff
    cd "$root/$folder" || exit
    quietly make -j"$(nproc)" check TESTS=
}

# run_test SINK/NAME: a file of scenarios into that sink, or `usual` for the one that its name says;
# or VERSION/NAME, into that ClickHouse; or program/NAME. Its output goes to logs/, and one line says how it has ended.
run_test() {
    local sink=${1%%/*} name=${1#*/} log=logs/${1//\//-}.log began=$SECONDS status=0 command
    command=(tests/bin/run-scenarios "$root/tests/${TRUEUP_TEST_FOLDER:-scenarios}/$name.scenario")
    case $sink in
    program) command=("tests/bin/$name") ;;
    usual) ;;
    [0-9]*) command=(env "TRUEUP_TEST_CLICKHOUSE=$sink" "${command[@]}") ;;
    *) command=(env "TRUEUP_TEST_SINK=$sink" "${command[@]}") ;;
    esac
    "${command[@]}" >"$log" 2>&1 </dev/null || status=$?
    case $status in
    0) echo "PASS: $1 ($((SECONDS - began)) s)" ;;
    77) echo "SKIP: $1" ;;
    *) echo "FAIL: $1 ($((SECONDS - began)) s)" && mv "$log" "$log.failed" ;;
    esac
}

# The servers of the tests spend a third less time in the kernel there, if it has room.
scratch_in_memory() {
    [ -n "${TMPDIR:-}" ] || [ "$(df --output=avail -k /dev/shm | tail -n 1)" -lt $((8 << 20)) ] ||
        findmnt -no OPTIONS /dev/shm | grep -q noexec || export TMPDIR=/dev/shm
}

# run_tests SINK/NAME...: after build_tests. Tests wait much of their time, so more run than there are cores.
run_tests() {
    local ended passed failed
    say "Running $# suites"
    rm -rf logs
    mkdir logs
    scratch_in_memory
    TRUEUP_TEST_TEMPLATES=$(mktemp -d)
    export root TRUEUP_TEST_TEMPLATES
    export -f run_test
    # shellcheck disable=SC2016 # the inner shell expands it
    printf '%s\n' "$@" | xargs -P "${TRUEUP_TEST_JOBS:-$(($(nproc) + 2))}" -n 1 bash -c 'run_test "$1"' - | tee logs/results
    rm -rf "$TRUEUP_TEST_TEMPLATES"
    find logs -name '*.failed' -exec tail -v -n 2000 {} +
    grep -rh '^skipped:' logs | sort -u || true
    ended=$(grep -cE '^(PASS|SKIP):' logs/results || true)
    passed=$(grep -rh '^\[ *OK \]' logs | grep -c . || true)
    failed=$(find logs -name '*.failed' -exec awk '/^\[  FAILED  \] [0-9]+ test/ { n = $4 } END { print n ? n : 1 }' {} \; |
        awk '{ n += $1 } END { print n + 0 }')
    printf '\n%d passed, %d failed' "$passed" "$failed"
    grep -c '^SKIP:' logs/results | sed 's/^0$//; s/.\+/, & suites skipped/' || true
    [ "$ended" = $# ]
}

# The folder of the newest PostgreSQL server that the system has, or nothing.
system_postgres() {
    local found
    found=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
    [ -x "$found" ] || found=$(command -v initdb) || return 0
    dirname "$found"
}

# PostgreSQL refuses to run as root.
as_server() {
    if [ "$(id -u)" = 0 ]; then
        (cd / && setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@")
    else
        "$@"
    fi
}

free_port() {
    local port
    while port=$((20000 + RANDOM % 12000)); do
        (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null || break
    done
    echo "$port"
}

# postgres_start FOLDER [SETTING]...: a throwaway server on loopback. Sets PATH and libpq's
# variables. FOLDER must not exist, and its parent must let others pass.
postgres_start() {
    local folder=$1 bin
    shift
    bin=$(system_postgres)
    [ -n "$bin" ] || die "no PostgreSQL server is installed; run scripts/setup"
    export PATH=$bin:$PATH PGHOST=127.0.0.1 PGUSER=postgres PGDATABASE=postgres PGPORT PGPASSWORD
    PGPORT=$(free_port)
    PGPASSWORD=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
    mkdir -m 700 "$folder"
    printf '%s\n' "$PGPASSWORD" >"$folder/password"
    [ "$(id -u)" != 0 ] || chown -R nobody "$folder"
    quietly as_server initdb -D "$folder/data" -U postgres -A scram-sha-256 \
        --pwfile="$folder/password" -E UTF8 --locale=C --no-sync
    printf '%s\n' "listen_addresses = '127.0.0.1'" "port = $PGPORT" "unix_socket_directories = ''" \
        "wal_level = logical" "max_slot_wal_keep_size = 20GB" "$@" >>"$folder/data/postgresql.conf"
    quietly as_server pg_ctl -D "$folder/data" -l "$folder/log" -w start
}

postgres_stop() {
    [ ! -f "$1/data/postmaster.pid" ] || as_server pg_ctl -D "$1/data" -m immediate -w stop >/dev/null
}
