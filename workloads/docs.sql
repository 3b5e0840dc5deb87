-- Rows with a text of about 2.3 kB. With `storage` external it is a TOAST value, which the log leaves out of an
-- update. With plain it stays in the row, and the log has it each time.
CREATE TABLE docs (id bigint PRIMARY KEY, views int NOT NULL, body text NOT NULL);
ALTER TABLE docs ALTER body SET STORAGE :storage;

CREATE FUNCTION make_docs(first bigint, last bigint) RETURNS SETOF docs LANGUAGE sql AS $$
    SELECT g, 0, (SELECT string_agg(md5((g * 72 + word)::text), ' ') FROM generate_series(1, 70) word)
    FROM generate_series(first, last) g
$$;

-- Each transaction updates 1,000 rows, and none of them twice.
CREATE PROCEDURE churn_docs(transactions int) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 0 .. transactions - 1 LOOP
        UPDATE docs SET views = views + 1 WHERE id BETWEEN i * 1000 + 1 AND (i + 1) * 1000;
        COMMIT;
    END LOOP;
END $$;
