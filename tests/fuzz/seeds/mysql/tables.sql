/*M!999999\- for the client alone */
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
CREATE DATABASE /*!32312 IF NOT EXISTS*/ `shop` /*!40100 DEFAULT CHARACTER SET utf8mb4 */;
USE `shop`;
DROP TABLE IF EXISTS `customers`;
CREATE TABLE `customers` (
  `id` int(10) unsigned zerofill NOT NULL AUTO_INCREMENT COMMENT 'it''s; the key',
  `email` varchar(190) CHARACTER SET latin1 COLLATE latin1_bin NOT NULL DEFAULT '',
  `kind` enum('a','it''s','b\\c') DEFAULT 'a',
  `flags` bit(3) DEFAULT b'101',
  `seen` timestamp(3) NULL DEFAULT current_timestamp(3) ON UPDATE current_timestamp(3),
  `size` int GENERATED ALWAYS AS (length(`email`)) VIRTUAL,
  `home` point NOT NULL,
  `note` text,
  PRIMARY KEY (`id`) USING BTREE,
  UNIQUE KEY `by_email` (`email`(20)),
  SPATIAL KEY (`home`), FULLTEXT KEY (`note`),
  CONSTRAINT `sane` CHECK (`flags` > 0)
) ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 ROW_FORMAT=DYNAMIC COMMENT='a, b';
CREATE TABLE orders (id bigint, day date, total decimal(9,2) DEFAULT -1.50, PRIMARY KEY (day, id))
/*!50100 PARTITION BY RANGE (year(day))
(PARTITION old VALUES LESS THAN (2020), PARTITION recent VALUES LESS THAN MAXVALUE) */;
LOCK TABLES orders WRITE;
/*!40000 ALTER TABLE orders DISABLE KEYS */;
INSERT INTO orders VALUES (1,'2024-01-01',0x10),(2,"2019-01-01",1e2);
UNLOCK TABLES;
DELIMITER ;;
/*!50003 CREATE*/ /*!50003 TRIGGER g BEFORE INSERT ON orders FOR EACH ROW BEGIN SET @a = 1; END */;;
DELIMITER $$
CREATE PROCEDURE wipe() BEGIN IF 1 THEN DROP TABLE orders; END IF; END$$
DELIMITER ;
CREATE ALGORITHM=MERGE SQL SECURITY INVOKER VIEW emails AS SELECT email FROM customers; # done
