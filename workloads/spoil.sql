-- For ClickHouse: spoils six rows of the copy of orders.sql. One is changed, one missing, one extra,
-- one has '' for NULL, one is a microsecond late, and one has an escaped quote in its JSON.
INSERT INTO orders
SELECT * REPLACE (
    if(id = 33, -33, id) AS id,
    if(id = 11, amount + 1, amount) AS amount,
    if(id = 45, '', note) AS note,
    if(id = 56, addMicroseconds(created_at, 1), created_at) AS created_at,
    if(id = 67, replaceOne(attrs, '"t16', '"t\\"16'), attrs) AS attrs,
    _version + 1 AS _version,
    id = 22 AS is_deleted)
FROM (SELECT * FROM orders FINAL WHERE id IN (11, 22, 33, 45, 56, 67))
SETTINGS prefer_column_name_to_alias = 1
