name: p
source: {plugin: any}
sink: {plugin: any}
start: latest
