# Prints each change from now on as a line of JSON.
name: watch
start: latest
source: {plugin: postgres, url: "postgresql://cdc@localhost/shop", password: "${SOURCE_PASSWORD}"}
sink: {plugin: jsonl}
