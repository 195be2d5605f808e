CREATE TABLE customers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    country varchar(2) DEFAULT 'NL'
);

CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id bigint NOT NULL REFERENCES customers,
    total numeric(12, 2) NOT NULL,
    warranty interval,
    placed_at timestamptz NOT NULL DEFAULT now()
);

-- Debezium would create it too, but would then give each partition of a partitioned table a topic for its changes.
CREATE PUBLICATION dbz_publication FOR ALL TABLES WITH (publish_via_partition_root = true);

INSERT INTO customers (name, country)
SELECT 'Customer ' || n, (ARRAY['DE', 'JP', NULL])[1 + n % 3] FROM generate_series(1, 100) AS n;

INSERT INTO orders (customer_id, total, warranty)
SELECT 1 + n % 100, n * 1.25, make_interval(months => n % 24) FROM generate_series(1, 1000) AS n;
