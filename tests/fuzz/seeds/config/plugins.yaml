name: shop
plugin_path: [lib, /opt]
source:
  plugin: any
  url: postgresql://u:p%41ss@h/d?sslmode=require
  password_file: ./secret
sink: &use {plugin: any, path: out, count: -0_1, map: {a: b}}
transforms: [{plugin: any, tables: "a.*", url: "host=h password=x"}]
verifiers:
  - *use
