// Package pgclient is what the PostgreSQL target and the PostgreSQL source share.
//
//   - login.go turns a URL, a login and TLS files into the settings of a pool. libpq.go adds the parameters that pgx lacks.
//   - refusals.go explains why a server refuses a connection.
//   - types.go says which values a type of the catalog holds.
//
// It is not a promised API; only package connector is.
package pgclient
