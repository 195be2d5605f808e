package main

import "github.com/tailrace-cdc/tailrace/tests/events"

var (
	customers = events.NewTable("shop.public.customers", []string{"id"},
		events.BigintColumn("id"),
		events.TextColumn("name"),
		events.TextColumn("email").Nullable(),
		events.DateColumn("born_on").Nullable(),
		events.BooleanColumn("newsletter"),
		events.JSONColumn("preferences"),
	)
	products = events.NewTable("shop.public.products", []string{"sku"},
		events.TextColumn("sku"),
		events.TextColumn("name"),
		events.DecimalColumn("price", 8, 2),
		events.IntegerColumn("stock"),
		events.DoubleColumn("weight_kg"),
		events.BytesColumn("thumbnail").Nullable(),
	)
	orders = events.NewTable("shop.public.orders", []string{"id"},
		events.BigintColumn("id"),
		events.BigintColumn("customer_id"),
		events.TextColumn("status"),
		events.DecimalColumn("total", 10, 2),
		events.TextColumn("note").Nullable(),
		events.UUIDColumn("parcel").Nullable(),
		events.ZonedTimestampColumn("placed_at"),
	)
	orderLines = events.NewTable("shop.public.order_lines", []string{"order_id", "line"},
		events.BigintColumn("order_id"),
		events.SmallintColumn("line"),
		events.TextColumn("sku"),
		events.IntegerColumn("quantity"),
		events.DecimalColumn("price", 8, 2),
	)
	tables = []*events.Table{customers, products, orders, orderLines}
)

type operation int

const (
	snapshot operation = iota
	insert
	update
	remove
)

// A statement changes one table. Each row that it returns becomes an event.
type statement struct {
	operation operation
	table     *events.Table
	sql       string
}

// opening is what the shop holds before replication starts.
var opening = []statement{
	{snapshot, customers, `
		INSERT INTO customers
		SELECT n, 'Customer ' || n, CASE WHEN n % 10 > 0 THEN 'customer' || n || '@example.com' END,
			CASE WHEN n % 3 > 0 THEN date '1950-01-01' + (random() * 20000)::int END, random() < 0.3,
			jsonb_build_object('language', (ARRAY['en', 'de', 'ja'])[1 + n % 3])
		FROM generate_series(1, 20000) AS n
		RETURNING *`},
	{snapshot, products, `
		INSERT INTO products
		SELECT 'SKU-' || n, (ARRAY['Teapot', 'Café crème cup', '12" platter', '急須'])[1 + n % 4] || ' no. ' || n,
			1 + random() * 200, 1000, random() * 5, CASE WHEN n % 2 = 0 THEN sha256(int4send(n)) END
		FROM generate_series(0, 499) AS n
		RETURNING *`},
}

// trading is one round of business. $1 counts the rounds, and round r places the orders 100r to 100r+99.
var trading = []statement{
	{insert, customers, `
		INSERT INTO customers
		SELECT n, 'Customer ' || n, NULL, NULL, false, '{}'
		FROM generate_series(20001 + $1 * 10, 20010 + $1 * 10) AS n
		RETURNING *`},
	{update, customers, `
		UPDATE customers SET newsletter = NOT newsletter, preferences = preferences || '{"theme": "dark"}'
		WHERE id BETWEEN $1 * 20 AND $1 * 20 + 19
		RETURNING *`},
	{insert, orders, `
		INSERT INTO orders
		SELECT n, 1 + random() * 19999, 'basket', 0,
			(ARRAY[NULL, '', 'Don''t ring', E'Flat 2\\B\nback door', 'A gift 🎁'])[1 + n % 5], NULL, clock_timestamp()
		FROM generate_series($1 * 100, $1 * 100 + 99) AS n
		RETURNING *`},
	{insert, orderLines, `
		INSERT INTO order_lines
		SELECT n, line, sku, 1 + random() * 3, price
		FROM generate_series($1 * 100, $1 * 100 + 99) AS n
		CROSS JOIN generate_series(1, 1 + n % 3) AS line
		JOIN products ON sku = 'SKU-' || (n * 7 + line * 131) % 500
		RETURNING *`},
	{update, orders, `
		UPDATE orders SET status = 'paid', total = (SELECT sum(quantity * price) FROM order_lines WHERE order_id = id)
		WHERE id BETWEEN $1 * 100 AND $1 * 100 + 99 AND id % 10 > 0
		RETURNING *`},
	{update, products, `
		UPDATE products SET stock = stock - sold
		FROM (SELECT sku, sum(quantity) AS sold FROM order_lines WHERE order_id >= $1 * 100 AND order_id % 10 > 0 GROUP BY sku) AS sales
		WHERE sales.sku = products.sku
		RETURNING products.*`},
	{update, orders, `
		UPDATE orders SET status = 'shipped', parcel = gen_random_uuid()
		WHERE id BETWEEN $1 * 100 - 300 AND $1 * 100 - 201 AND status = 'paid'
		RETURNING *`},
	// Baskets that were never paid for are cleared away.
	{remove, orderLines, `
		DELETE FROM order_lines WHERE order_id BETWEEN $1 * 100 - 200 AND $1 * 100 - 101 AND order_id % 10 = 0
		RETURNING *`},
	{remove, orders, `
		DELETE FROM orders WHERE id BETWEEN $1 * 100 - 200 AND $1 * 100 - 101 AND status = 'basket'
		RETURNING *`},
}
