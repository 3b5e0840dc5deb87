# `trueup verify` beside a checksum that the source computes.
# shellcheck shell=bash disable=SC2154 # the variables are shared with the other files here

finds_six() { [ "$("$trueup" verify "$1.yaml" | grep -cE '^  (changed|missing|extra) ')" = 6 ] || die "six rows were not named"; }

measure_verify() {
    local name race="Verification of orders" words
    words=$(printf "sum(('x' || substr(h, %d, 8))::bit(32)::bigint), " 1 9 17 25)
    orders_fill "$(scaled 5000000)"
    say "$race"
    for name in $(entrants embedded); do
        embedded_join "$name"
        # Merges that are left over from the copy are no part of these times.
        "$trueup" query "$name.yaml" "OPTIMIZE TABLE orders FINAL"
        timed "$race" "trueup, embedded" "$trueup" verify "$name.yaml"
        "$trueup" query "$name.yaml" "$(cat "$root/workloads/spoil.sql")"
        waited "$race" "the same, naming six spoiled rows" finds_six "$name"
        waited "$race" "MD5 of each row, on one core" quietly sql -c "SET max_parallel_workers_per_gather = 0" \
            -c "SELECT $words count(*) FROM (SELECT md5(o::text) h FROM orders o OFFSET 0) hashes"
        dismiss "$name"
    done
}
