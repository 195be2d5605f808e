// Package mysql reads a MySQL or MariaDB source. It implements [source.Database].
//
//	database  the pool, and the transaction around each call
//	connect   the URL, the login, TLS and the session's settings
//	errors    the class and the text of each failure
//	catalog   tables, columns and keys
//	altered   whether a table is older than an event
//	types     each column's type, and its values as cells
//	json      the spellings that events give MySQL's JSON
//	keys      keys as text and as parameters, from rows and from events
//	read      pages and lookups
//	position  which server this is, and which events it has applied
//	binlog    the binlog's settings and foreign keys, for the checks of the connector
//
// It is not a promised API; only package connector is.
package mysql
