name: p
source: {plugin: any}
sink: {plugin: any}
include: ['public.*']
exclude: "*.tmp"
on_unfit_value: clamp
tables:
  a.b: {target: c, exclude_columns: [x], types: {n: "decimal(18,4)"}}
  a.c: ~
schema_changes: {drop_table: apply, change_key: park}
