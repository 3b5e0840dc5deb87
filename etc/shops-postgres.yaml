# JSON Lines from many shops to one PostgreSQL table for each kind of record. docs/records.md explains it.
name: shop

source:
  plugin: jsonl
  path: incoming                 # with its subfolders
  dead_letters: broken.jsonl

transforms:
  - {plugin: route, table: "{kind}", otherwise: unknown, max_targets: 50}
  - {plugin: flatten}
  - {plugin: metadata, add: [file, line]}

sink:
  plugin: postgres
  url: postgresql://loader@warehouse.example.com/warehouse
  password: ${SINK_PASSWORD}
  schema: shops
