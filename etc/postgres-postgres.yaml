# A mirror of one PostgreSQL database in another. docs/postgres-sink.md explains it.
name: mirror

source:
  plugin: postgres
  url: postgresql://cdc@db.example.com/shop
  password: ${SOURCE_PASSWORD}

sink:
  plugin: postgres
  url: postgresql://mirror@reports.example.com/shop
  password: ${SINK_PASSWORD}

verify_every: 24h
