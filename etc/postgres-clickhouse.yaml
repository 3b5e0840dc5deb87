# PostgreSQL to a ClickHouse server. docs/options.md lists every key.
name: shop

source:
  plugin: postgres
  url: postgresql://cdc@db.example.com/shop?sslmode=verify-full
  password: ${SOURCE_PASSWORD}

sink:
  plugin: clickhouse
  url: https://clickhouse.example.com:8443
  user: trueup
  password: ${SINK_PASSWORD}
  database: shop

verify_every: 24h
verify: {at: "03:30"}

include: ["public.*"]
exclude: ["public.tmp_*"]

tables:
  public.orders:
    target: ods_orders
    exclude_columns: [internal_note]
    types: {total: "decimal(18,4)"}
