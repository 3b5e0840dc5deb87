-- next_work(SEED) makes up a statement that fits the tables as they are, and churn() writes beside it.
-- Names come from small sets, so that they are used again and again.
CREATE DATABASE other;
CREATE DATABASE IF NOT EXISTS steady;

CREATE FUNCTION roll(sides int) RETURNS int BEGIN
  SET @luck = (@luck * 48271) % 2147483647;
  RETURN (@luck DIV 7) % sides;
END;

-- One of the items, which stand between bars.
CREATE FUNCTION pick(items text) RETURNS text BEGIN
  DECLARE place int DEFAULT 1 + roll(1 + LENGTH(items) - LENGTH(REPLACE(items, '|', '')));
  RETURN SUBSTRING_INDEX(SUBSTRING_INDEX(items, '|', place), '|', -1);
END;

-- @ stands for a number.
CREATE FUNCTION some_value(type text) RETURNS text RETURN pick(CASE
  WHEN type LIKE '%int' THEN 'ABS(@) % 100|7|0'
  WHEN type IN ('decimal', 'float', 'double') THEN '@ % 90 + 0.25|1.1'
  WHEN type LIKE '%text' THEN "HEX(@)|'1'|JSON_QUOTE('it''s é')|JSON_QUOTE(REPEAT(HEX(@), 900))"
  WHEN type LIKE '%char' THEN "LEFT(HEX(@), 9)|''"
  WHEN type = 'datetime' THEN "'2024-02-28 10:00:00.5' + INTERVAL @ % 999 HOUR"
  WHEN type = 'json' THEN "JSON_OBJECT('g', @)"
  ELSE '1|2' END);

CREATE FUNCTION new_column() RETURNS text RETURN CONCAT(pick(CONCAT(
  "int|smallint DEFAULT 7|int NOT NULL DEFAULT -3|int unsigned|text|varchar(10) NOT NULL DEFAULT 'it''s'|",
  "char(10) CHARSET latin1 DEFAULT 'é'|decimal(6,2) DEFAULT 1.5|float DEFAULT 0.1|datetime(3) DEFAULT NOW(3)|",
  "boolean DEFAULT true|enum('sad', 'fine')|bit(5)|set('x', 'y') NOT NULL")), pick('||| FIRST| AFTER id'));

CREATE FUNCTION some_write(db text, t text) RETURNS text BEGIN
  DECLARE listed, vals, one text;
  DECLARE target text DEFAULT CONCAT(db, '.', t);
  DECLARE few text DEFAULT CONCAT(' WHERE ABS(id) % 4 = ', roll(4));
  DECLARE luck int DEFAULT roll(100);
  SET listed = '', vals = '', @ids = @ids + 4;
  BEGIN
    DECLARE name, type, nullable, value text;
    DECLARE own CURSOR FOR SELECT COLUMN_NAME, DATA_TYPE, IS_NULLABLE FROM information_schema.COLUMNS
      WHERE TABLE_SCHEMA = db AND TABLE_NAME = t AND COLUMN_NAME <> 'id' ORDER BY ORDINAL_POSITION;
    DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
    OPEN own;
    LOOP
      FETCH own INTO name, type, nullable;
      SET value = IF(nullable = 'YES' AND roll(5) = 0, 'NULL', some_value(type));
      SET listed = CONCAT(listed, ', ', name), vals = CONCAT(vals, ', ', REPLACE(value, '@', 'g'));
      SET one = IF(one IS NULL OR roll(3) = 0, CONCAT(name, ' = ', REPLACE(value, '@', 'id')), one);
    END LOOP;
  END;
  RETURN CASE
    WHEN luck < 50 OR one IS NULL THEN CONCAT('INSERT INTO ', target, ' (id', listed, ') SELECT g', vals, ' FROM (SELECT ', @ids,
      ' + n AS g FROM (SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3) n) s')
    WHEN luck < 80 THEN CONCAT('UPDATE ', target, ' SET ', one, few)
    WHEN luck < 90 THEN CONCAT('UPDATE ', target, ' SET id = -id', few)
    ELSE CONCAT('DELETE FROM ', target, few) END;
END;

CREATE FUNCTION some_change(db text, t text, peer text) RETURNS text BEGIN
  DECLARE target text DEFAULT CONCAT(db, '.', t);
  DECLARE alter_it text DEFAULT CONCAT('ALTER TABLE ', target, ' ');
  DECLARE shadow text DEFAULT CONCAT(db, '._', t);
  DECLARE own, a, b, type, unused, spare text;
  DECLARE is_keyed, is_parted bool;
  DECLARE luck int DEFAULT roll(100);
  SELECT GROUP_CONCAT(NULLIF(COLUMN_NAME, 'id') ORDER BY ORDINAL_POSITION SEPARATOR '|'), MAX(COLUMN_KEY = 'PRI') INTO own, is_keyed
    FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = db AND TABLE_NAME = t;
  SET a = pick(own), b = pick(own), unused = pick('a|b|c|d|e|f|v|is_deleted'), spare = pick('t|u|w|x|y|z');
  SET unused = IF(FIND_IN_SET(unused, REPLACE(own, '|', ',')), NULL, unused);
  SET spare = IF(EXISTS (SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA IN ('shop', 'other') AND TABLE_NAME = spare), NULL, spare);
  SET type = (SELECT COLUMN_TYPE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = db AND TABLE_NAME = t AND COLUMN_NAME = a);
  SET is_parted = (SELECT CREATE_OPTIONS LIKE '%partitioned%' FROM information_schema.TABLES WHERE TABLE_SCHEMA = db AND TABLE_NAME = t);
  RETURN COALESCE(CASE
    WHEN is_parted AND luck % 4 = 0 THEN CONCAT(alter_it, 'TRUNCATE PARTITION p', roll(3))
    WHEN luck < 18 THEN CONCAT(alter_it, 'ADD ', unused, ' ', new_column())
    WHEN luck < 25 THEN CONCAT(alter_it, 'DROP ', a)
    WHEN luck < 30 THEN CONCAT(alter_it, 'RENAME COLUMN ', a, ' TO ', unused)
    WHEN luck < 35 THEN CONCAT(alter_it, 'CHANGE ', a, ' ', unused, ' ', type, pick('| FIRST| AFTER id'))
    WHEN luck < 41 THEN CONCAT(alter_it, 'RENAME COLUMN ', NULLIF(a, b), ' TO ', b, ', RENAME COLUMN ', b, ' TO ', a)
    WHEN luck < 46 THEN CONCAT(alter_it, 'DROP ', a, pick(CONCAT(', |; ', alter_it)), 'ADD ', a, ' ', new_column())
    WHEN luck < 56 THEN CONCAT(alter_it, 'MODIFY ', a, ' ', CASE
      WHEN type LIKE 'smallint%' THEN 'int' WHEN type LIKE 'int%' THEN pick('bigint|decimal(22,2)|text')
      WHEN type = 'float' THEN 'double' WHEN type LIKE 'decimal%' THEN pick('decimal(24,2)|decimal(24,4)|decimal(24,1)')
      WHEN type LIKE '%char%' THEN 'text' WHEN type LIKE 'enum%' THEN pick("enum('sad', 'fine', 'glad')|enum('glad', 'fine', 'sad')")
      ELSE type END)
    WHEN luck < 60 THEN CONCAT(alter_it, pick('CONVERT TO|DEFAULT'), ' CHARACTER SET ', pick('latin1|utf8mb4|utf16'))
    WHEN luck < 64 THEN CONCAT(alter_it, 'MODIFY ', a, ' ', type, pick(' NULL| NULL| NOT NULL'))
    WHEN luck < 68 THEN CONCAT('CREATE TABLE ', shadow, '_gho LIKE ', target, '; ALTER TABLE ', shadow, '_gho ADD ', unused,
      ' int; INSERT INTO ', shadow, '_gho (id, ', REPLACE(own, '|', ', '), ') SELECT id, ', REPLACE(own, '|', ', '), ' FROM ', target,
      '; RENAME TABLE ', target, ' TO ', shadow, '_del, ', shadow, '_gho TO ', target, '; DROP TABLE ', shadow, '_del')
    WHEN luck < 72 THEN CONCAT(alter_it, IF(is_keyed, pick('DROP PRIMARY KEY|MODIFY id bigint NOT NULL'), 'ADD PRIMARY KEY (id)'))
    WHEN luck < 80 THEN CONCAT(pick(CONCAT(alter_it, 'RENAME|RENAME TABLE ', target)), ' TO ', pick('shop|shop|other'), '.', spare)
    WHEN luck < 85 THEN CONCAT('RENAME TABLE ', target, ' TO aside, ', NULLIF(peer, target), ' TO ', target, ', aside TO ', peer)
    WHEN luck < 92 THEN CONCAT('CREATE TABLE ', spare, pick(CONCAT(' (id int PRIMARY KEY, v text)| LIKE ', target, '| AS SELECT * FROM ',
      target, '| (id int PRIMARY KEY, v text) PARTITION BY HASH (id) PARTITIONS 3')))
    WHEN luck < 95 THEN CONCAT('DROP TABLE ', NULLIF(target, peer), pick(CONCAT('|; CREATE TABLE ', target,
      ' (id int PRIMARY KEY, v text)|; RENAME TABLE ', peer, ' TO ', target)))
    WHEN luck < 98 THEN CONCAT('TRUNCATE ', target)
    ELSE CONCAT(alter_it, 'FORCE') END,
    CONCAT(alter_it, 'ADD ', unused, ' ', new_column()), CONCAT(alter_it, 'DROP ', a), 'DO 0');
END;

CREATE FUNCTION some_statement() RETURNS text BEGIN
  DECLARE listed text DEFAULT (SELECT GROUP_CONCAT(TABLE_SCHEMA, '.', TABLE_NAME ORDER BY TABLE_NAME SEPARATOR '|')
    FROM information_schema.TABLES WHERE TABLE_SCHEMA IN ('shop', 'other'));
  DECLARE target text DEFAULT pick(listed);
  DECLARE db text DEFAULT SUBSTRING_INDEX(target, '.', 1);
  DECLARE t text DEFAULT SUBSTRING_INDEX(target, '.', -1);
  RETURN IF(roll(100) < 60, some_write(db, t), some_change(db, t, pick(listed)));
END;

CREATE TABLE u (id int PRIMARY KEY, a int NOT NULL, b varchar(10), c enum('sad', 'fine'));
CREATE TABLE w (id int PRIMARY KEY, a smallint) PARTITION BY HASH (id) PARTITIONS 3;

-- No DDL touches these, so no new copy covers up what a fault has done to them.
CREATE TABLE steady.docs (id int PRIMARY KEY, n int, body text, appendix json);
CREATE TABLE steady.bag (a int, b text);
CREATE TABLE steady.bulk (id int PRIMARY KEY, n int, pad text);
CREATE TABLE steady.trail (id bigint PRIMARY KEY AUTO_INCREMENT, at timestamp(6) NULL);
CREATE TABLE steady.tally (a bigint);
INSERT INTO steady.bulk WITH RECURSIVE s(g) AS (SELECT 1 UNION ALL SELECT g + 1 FROM s WHERE g < 15000) SELECT g, 0, REPEAT(HEX(g), 40) FROM s;
INSERT INTO steady.docs SELECT id, 0, REPEAT(pad, 80), JSON_OBJECT('n', 0, 'pad', pad) FROM steady.bulk WHERE id <= 40;
INSERT INTO steady.bag SELECT id % 10, 'b' FROM steady.bulk WHERE id <= 6000;

CREATE FUNCTION steady_write() RETURNS text RETURN REPLACE(pick(CONCAT(
  'UPDATE steady.docs SET n = n + 1 WHERE ABS(id) % 7 = # % 7|',
  'UPDATE steady.docs SET id = -id WHERE ABS(id) % 5 = # % 5|',
  "UPDATE steady.docs SET appendix = JSON_SET(appendix, '$.n', #) WHERE ABS(id) = 1 + # % 40|",
  "DELETE FROM steady.docs WHERE ABS(id) = 1 + # % 40; INSERT INTO steady.docs VALUES (1 + # % 40, 0, REPEAT(#, 2000), '{}')|",
  "INSERT INTO steady.bag SELECT # % 10, 'b' FROM steady.docs LIMIT 5|",
  'UPDATE steady.bag SET a = # % 10 WHERE a = # DIV 10 % 10 LIMIT 3|',
  'DELETE FROM steady.bag WHERE a = # % 10 LIMIT 5|',
  'UPDATE steady.bulk SET id = -id WHERE ABS(id) BETWEEN # AND # + 20')), '#', @luck % 10000);

-- Larger than an epoch. It leaves some rows out, so that the next does not mend what this one lost.
CREATE FUNCTION huge_write() RETURNS text RETURN
  CONCAT(steady_write(), '; UPDATE steady.bulk SET n = n + 1 WHERE ABS(id) % 4 <> ', roll(4), '; ', steady_write());

CREATE FUNCTION next_work(seed double) RETURNS text BEGIN
  DECLARE luck int;
  SET @luck = CAST(seed * 1000000 AS SIGNED) * 2047 + 1;
  SET @ids = COALESCE(@ids, (SELECT COALESCE(MAX(id), 0) * 1000 FROM steady.trail));
  SET luck = roll(100);
  RETURN CASE WHEN luck < 55 THEN some_statement()
    WHEN luck < 83 THEN steady_write()
    WHEN luck < 85 THEN CONCAT('BEGIN; ', huge_write(), '; COMMIT')
    WHEN luck < 87 THEN CONCAT('BEGIN; ', huge_write(), '; ROLLBACK')
    WHEN luck < 94 THEN CONCAT("XA START 'x'; ", IF(roll(5), steady_write(), huge_write()), "; XA END 'x'; XA PREPARE 'x'; XA ",
      pick('COMMIT|ROLLBACK'), " 'x'")
    ELSE CONCAT('BEGIN; ', steady_write(), '; SAVEPOINT s; ', steady_write(), '; ROLLBACK TO s; ',
      IF(roll(5), steady_write(), huge_write()), '; COMMIT') END;
END;

-- Each row is written once and stays for long, so whatever epoch is lost, it shows.
CREATE PROCEDURE churn() BEGIN
  DECLARE tick bigint;
  START TRANSACTION;
  INSERT INTO steady.trail (at) VALUES (NOW(6));
  SET tick = LAST_INSERT_ID();
  INSERT INTO steady.tally VALUES (tick DIV 3);
  DELETE FROM steady.trail WHERE id = tick - 3000;
  DELETE FROM steady.tally WHERE a < tick DIV 3 - 1000;
  COMMIT;
  DO SLEEP(0.04);
END
