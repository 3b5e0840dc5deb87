CREATE TYPE mood AS ENUM ('sad', 'it''s fine');
CREATE TYPE "Pair" AS (a int, b mood);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE DOMAIN price AS numeric(12,2) NOT NULL DEFAULT 0 CHECK (VALUE >= 0);
CREATE DOMAIN net_price price;
CREATE DOMAIN counts AS int[][];
CREATE TABLE numbers (
    a int, b integer, c smallint, d bigint, e real, f float, g float(24), h float(25),
    i double precision, j dec, k decimal(5), l numeric(9,3), m numeric(80,2), n boolean,
    o serial, p serial2, q bigserial, r smallserial, s serial8, t serial4, u pg_catalog.numeric(4,1));
CREATE TABLE strings (
    a char, b character(3), c char varying, d character varying(9), e varchar(1), f nchar(2),
    g national character varying(4), h national char, i nchar varying(5), j "char", k bpchar,
    l bpchar(2), m bit, n bit(3), o bit varying, p bit varying(4), q varbit(2), r "bit",
    s text COLLATE "C");
CREATE TABLE times (
    a time, b time(0), c time with time zone, d time(2) without time zone, e timetz(1),
    f timestamp, g timestamp(3) with time zone[], h timestamptz(0), i timestamp(7),
    j timestamp without time zone, k interval, l interval(2), m interval year, n interval month,
    o interval day, p interval hour, q interval minute, r interval second, s interval second(1),
    t interval year to month, u interval day to hour, v interval day to minute,
    w interval day to second(3), x interval hour to minute, y interval hour to second,
    z interval minute to second(0)[]);
CREATE TABLE others (
    a int[3], b int ARRAY, c varchar(3) ARRAY[2], d int[][], e mood, f public.mood[], g "Pair",
    h span, i price, j net_price[], k counts, l counts[], m numbers, n int[] PRIMARY KEY);
