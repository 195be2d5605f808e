-- A bank, in SQL that PostgreSQL, MySQL and MariaDB all accept. A change of an order's key changes the keys of its items too.
CREATE TABLE accounts (
	id bigint PRIMARY KEY,
	balance bigint NOT NULL,
	opening bigint, -- the balance before its entries
	changed bigint NOT NULL, -- the number of the last transaction
	digest varchar(32) NOT NULL,
	contract text NOT NULL -- the digest, 100 times
);
CREATE TABLE entries (
	id bigint PRIMARY KEY,
	account bigint NOT NULL,
	amount bigint NOT NULL,
	FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE orders (
	id bigint PRIMARY KEY,
	account bigint NOT NULL,
	total bigint NOT NULL,
	FOREIGN KEY (account) REFERENCES accounts (id) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE items (
	order_id bigint,
	line bigint,
	price bigint NOT NULL,
	PRIMARY KEY (order_id, line),
	FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE INDEX entries_account ON entries (account);
CREATE INDEX orders_account ON orders (account);
CREATE TABLE debezium_signal (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));
