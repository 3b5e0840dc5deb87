\connect shop
SELECT pg_catalog.set_config('search_path', '', false);
SET standard_conforming_strings = on;
CREATE TABLE public.t (id integer NOT NULL, U&"!0076" UESCAPE '!' text);
COPY public.t (id, v) FROM stdin;
1	it's /* no comment
\.
DO $$ BEGIN ALTER TABLE t ADD x int; END $$;
SELECT id INTO TEMP u FROM t;
CREATE TABLE w (a) AS VALUES (1);
ALTER TABLE unseen ADD n numeric(5,2) DEFAULT -1.5, DROP IF EXISTS z, ALTER y DROP NOT NULL;
ALTER TABLE unseen DETACH PARTITION part;
TRUNCATE t, w;
DROP TABLE IF EXISTS t CASCADE;
