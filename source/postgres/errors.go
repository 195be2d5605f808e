package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

const (
	readOnlyTransaction   = "25006"
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
	lockNotAvailable      = "55P03"
)

// transientClasses are the first two characters of the SQLSTATEs of a lost connection, a timeout, a lack of resources, and a
// standby's conflict with its primary.
var transientClasses = []string{"08", "25", "40", "53", "57", "58"}

// classify gives an error its class, and strips it of row values.
func (d *database) classify(err error) error {
	err = d.login.Explain(err)
	if _, isFault := errors.AsType[*change.Fault](err); isFault {
		return err
	}
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return fmt.Errorf("read the source: %w", err)
	}
	class := server.Code[:min(2, len(server.Code))]
	isTransient := slices.Contains(transientClasses, class) && server.Code != readOnlyTransaction // a policy may try to write
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	// Other messages can quote a key, and a policy's function can raise any code with any text.
	message := "the message is in its log"
	if connecting || (server.Where == "" && (isTransient || server.Code == insufficientPrivilege || class == "0A")) {
		message = server.Message
	}
	cause := fmt.Sprintf("the source reports an error: %s (SQLSTATE %s)", message, server.Code)
	switch {
	case server.Code == lockNotAvailable:
		return &change.Fault{Reason: change.Locked, Cause: "another session holds a lock on the source's table (SQLSTATE " + server.Code + ")"}
	case server.Code == insufficientPrivilege:
		return change.Blocking(cause, "grant the privilege to the user in source.url")
	case isTransient, class == "XX":
		return &change.Fault{Cause: cause}
	}
	return change.Blocking(cause, "look up the error in the source's log, and remove its cause")
}

func codeOf(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}
