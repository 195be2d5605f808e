package pgclient

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Explain turns a refused connection into a blocking fault, and returns other errors as they are.
func (l Login) Explain(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return l.explainTLS(err)
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	if !connecting && server.Where != "" {
		return err // a function can raise any code with any text
	}
	side, answer := l.Side, fmt.Sprintf("%s (SQLSTATE %s)", server.Message, server.Code)
	switch code := effectiveCode(server); {
	case strings.HasPrefix(code, "28"):
		return change.Blocking(side.noun+" refuses the login: "+answer,
			fmt.Sprintf("check the user in %[1]s.url or %[1]s.username, %[1]s.password, %[1]s.tls, and the server's pg_hba.conf", side.section))
	case code == noSuchDatabase:
		return change.Blocking(answer, side.ifNoDatabase)
	case connecting && slices.Contains(refusedSettings, code):
		return change.Blocking(side.noun+" refuses a parameter of the connection: "+answer, "correct or remove it in "+side.section+
			".url, which takes libpq's parameters and the server's settings, but not a JDBC driver's")
	}
	return err
}

const (
	protocolViolation    = "08P01"
	invalidValue         = "22023"
	invalidAuthorization = "28000"
	noSuchDatabase       = "3D000"
	invalidName          = "42602"
	undefinedObject      = "42704"
	cannotChange         = "55P02"
)

// refusedSettings are the answers to a connection that asks for an unknown setting, or gives one a wrong value.
var refusedSettings = []string{undefinedObject, invalidName, invalidValue, cannotChange}

// effectiveCode finds PgBouncer's refusals, which have the same code as its transient errors.
func effectiveCode(server *pgconn.PgError) string {
	switch {
	case server.Code != protocolViolation:
	case strings.HasSuffix(server.Message, "authentication failed"), strings.HasPrefix(server.Message, "no such user"):
		return invalidAuthorization
	case strings.HasPrefix(server.Message, "no such database"):
		return noSuchDatabase
	case strings.HasPrefix(server.Message, "unsupported startup parameter"):
		return undefinedObject
	}
	return server.Code
}

// explainTLS blocks on a refused handshake, unless the URL allows plain text: then that has failed for another reason.
func (l Login) explainTLS(err error) error {
	failure, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok || slices.Contains(attempts(failure.Config), nil) {
		return err
	}
	if strings.Contains(failure.Error(), "server refused TLS connection") {
		return change.Blocking(l.Side.noun+" does not speak TLS",
			fmt.Sprintf("set ssl = on at the server, or remove %[1]s.tls and the sslmode in %[1]s.url", l.Side.section))
	}
	if l.TLS == nil {
		return err
	}
	return l.TLS.Explain(err)
}
