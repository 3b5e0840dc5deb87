name: p
source: {plugin: any}
sink: {plugin: any}
memory_limit: 1.5GiB
start: {position: 0/16}
snapshot: {parallelism: 8, max_rate: 20MiB/s, keep_position: yes}
batch: {max_interval: 200ms}
verify_every: 24h
verify: {at: '03:30'}
