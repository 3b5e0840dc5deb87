CREATE TABLE numbers (
  a bool, b tinyint unsigned, c int2, d middleint, e integer(5) signed, f serial, g dec, h numeric(7),
  i fixed(65,30), j float, k float(30), l float(7,2), m double precision, n real unsigned, o bit,
  p bit(64), q int1, r int8 zerofill) CHARSET latin1;
CREATE TABLE strings (
  a char, b character varying(4), c nchar(2), d national varchar(3), e nvarchar(3), f char(2) byte,
  g binary, h varbinary(9), i tinytext, j text(300), k long, l long varbinary, m blob(70000),
  n longtext ascii, o char(3) unicode, p set('a ','b'), q varchar(3) binary, r text charset binary,
  s nchar varying(2), t varchar(5) collate utf8mb4_bin) DEFAULT CHARACTER SET = latin1;
CREATE TABLE others (
  a date, b time(2), c datetime(6), d timestamp NULL, e year, f geometry, g multipolygon,
  h geometrycollection) CHARSET latin1;
