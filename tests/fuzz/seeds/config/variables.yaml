---
name: ${UNSET:-p}
source: {plugin: any}
sink: {plugin: any}
state_dir: ${SET}/$${x}${EMPTY}${EMPTY:-y}
control: {listen: 'localhost:80'}
...
