name: a b
name: "\0"
[a]: ${
sink: {plugin: none}
paralelism: |
  2
---
include: &a [*a]
