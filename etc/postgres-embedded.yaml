# PostgreSQL to a ClickHouse that runs inside trueup. Read it with `trueup query`.
name: shop
source: {plugin: postgres, url: "postgresql://cdc@localhost/shop", password: "${SOURCE_PASSWORD}"}
sink: {plugin: clickhouse, path: ./shop.data}
