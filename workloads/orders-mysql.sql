-- orders.sql for MySQL: the same table and the same changes.
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer_id int NOT NULL, status varchar(20) NOT NULL, amount decimal(12,2),
    paid boolean, token char(36), created_at timestamp(6) NOT NULL, note text, attrs json);

DELIMITER //

CREATE PROCEDURE add_orders(first bigint, last bigint)
    INSERT INTO orders WITH RECURSIVE s(g) AS (SELECT first UNION ALL SELECT g + 1 FROM s WHERE g < last)
    SELECT g, g * 7919 % 100000, ELT(1 + g % 4, 'new', 'paid', 'shipped', 'returned'), g * 31 % 1000000 / 100,
           g % 3 = 0, BIN_TO_UUID(UNHEX(MD5(g))), TIMESTAMP '2024-01-01 00:00:00' + INTERVAL g * 1000001 MICROSECOND,
           IF(g % 5 > 0, CONCAT('note ', MD5(g + 1)), NULL), JSON_OBJECT('k', g % 100, 'tag', CONCAT('t', g % 17))
    FROM s //

CREATE PROCEDURE fill_orders(thousands int) BEGIN
    DECLARE i int DEFAULT 0;
    WHILE i < thousands DO
        CALL add_orders(i * 1000 + 1, (i + 1) * 1000);
        SET i = i + 1;
    END WHILE;
END //

-- Each transaction makes 1,430 changes: 1,000 inserts, 350 updates, 80 deletes.
CREATE PROCEDURE churn_orders(transactions int) BEGIN
    DECLARE top bigint DEFAULT (SELECT MAX(id) FROM orders);
    DECLARE i int DEFAULT 0;
    WHILE i < transactions DO
        START TRANSACTION;
        CALL add_orders(top + i * 1000 + 1, top + (i + 1) * 1000);
        UPDATE orders SET status = 'paid', amount = amount + 1 WHERE id BETWEEN i * 1000 + 1 AND i * 1000 + 350;
        DELETE FROM orders WHERE id BETWEEN i * 1000 + 501 AND i * 1000 + 580;
        COMMIT;
        SET i = i + 1;
    END WHILE;
END //
