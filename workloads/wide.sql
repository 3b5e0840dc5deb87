-- A table of 100 columns: a key, then integers, texts, decimals and timestamps in turn.
DO $$
DECLARE
    types text[] := '{int, text, "numeric(12,2)", timestamptz}';
    makers text[] := ARRAY['(g * %s %% 100000)::int', '''v'' || g * %s %% 5000',
        '(g * %s %% 100000 / 100.0)::numeric(12,2)', 'to_timestamp(1700000000 + g * %s)'];
BEGIN
    EXECUTE format('CREATE TABLE wide (id bigint PRIMARY KEY, %s)',
        (SELECT string_agg(format('c%s %s', c, types[1 + c % 4]), ', ') FROM generate_series(1, 99) c));
    EXECUTE format('CREATE FUNCTION make_wide(first bigint, last bigint) RETURNS SETOF wide LANGUAGE sql AS %L',
        format('SELECT g, %s FROM generate_series(first, last) g',
            (SELECT string_agg(format(makers[1 + c % 4], c * 7 + 1), ', ') FROM generate_series(1, 99) c)));
END $$;

-- Each transaction makes 1,000 changes: 500 inserts and 500 updates.
CREATE PROCEDURE churn_wide(transactions int) LANGUAGE plpgsql AS $$
DECLARE top bigint := (SELECT max(id) FROM wide);
BEGIN
    FOR i IN 0 .. transactions - 1 LOOP
        INSERT INTO wide SELECT * FROM make_wide(top + i * 500 + 1, top + (i + 1) * 500);
        UPDATE wide SET c4 = c4 + 1 WHERE id BETWEEN i * 500 + 1 AND (i + 1) * 500;
        COMMIT;
    END LOOP;
END $$;
