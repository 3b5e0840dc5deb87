CREATE TYPE state AS ENUM ('new');
CREATE TABLE base (id int, a int, s state[], b text);
CREATE TABLE heir (b text NOT NULL, c int) INHERITS (base);
ALTER TABLE base ADD PRIMARY KEY (id), ALTER a TYPE bigint USING a::bigint, DROP COLUMN b;
ALTER TABLE base RENAME COLUMN a TO amount;
ALTER TYPE state RENAME VALUE 'new' TO 'fresh';
ALTER TYPE state RENAME TO "State";
CREATE SCHEMA draft;
SET search_path TO draft, public;
CREATE TABLE "posts" ("id" bigserial NOT NULL PRIMARY KEY, "slug" varchar(50), tags text[]);
ALTER TABLE "posts" ADD COLUMN "views" integer DEFAULT 0 NOT NULL CHECK ("views" >= 0),
    ADD seen timestamptz DEFAULT '2024-01-01 00:00+00', ADD code char(4) DEFAULT 'a'::bpchar;
ALTER TABLE "posts" ALTER COLUMN "views" DROP DEFAULT, ALTER slug SET STATISTICS 10;
CREATE UNIQUE INDEX ON posts (slug, tags);
ALTER INDEX posts_slug_tags_idx RENAME TO by_slug;
ALTER TABLE posts DROP CONSTRAINT posts_pkey, ADD CONSTRAINT k PRIMARY KEY USING INDEX by_slug;
ALTER TABLE posts RENAME TO articles;
ALTER TABLE posts_id_seq RENAME TO articles_id_seq;
CREATE TABLE events (a int NOT NULL, b int NOT NULL, c int, s "State");
CREATE UNIQUE INDEX events_identity ON events (b, a);
ALTER TABLE events REPLICA IDENTITY USING INDEX events_identity;
CREATE DOMAIN doomed AS int;
CREATE TABLE a_name_that_is_much_too_long_for_the_server_to_keep_all_of_it_äöü (
    n int PRIMARY KEY, d doomed);
ALTER TABLE a_name_that_is_much_too_long_for_the_server_to_keep_all_of_it_
    DROP CONSTRAINT a_name_that_is_much_too_long_for_the_server_to_keep_all_of_pkey;
DROP DOMAIN doomed CASCADE;
ALTER TYPE "State" SET SCHEMA draft;
ALTER SCHEMA draft RENAME TO blog;
