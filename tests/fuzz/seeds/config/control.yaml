name: p
source: {plugin: any}
sink: {plugin: any}
control: {listen: '[::1]:8080', token: 0123456789abcdef, cert_file: c, key_file: k}
