package mysql

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// The server's error numbers that have a meaning beside their class.
const (
	unknownDatabase = 1049
	tableDenied     = 1142
	columnDenied    = 1143
	noSuchTable     = 1146
	lockWaitTimeout = 1205
)

// refusals are the errors that a person must fix.
var refusals = []struct {
	numbers       []uint16
	cause, remedy string
}{
	{[]uint16{1045, 1698}, "refuses the login",
		"correct the user and the password in source.url, source.username or source.password; if the user requires TLS, set source.tls"},
	{[]uint16{1044}, "does not let the login use the database in source.url", "correct its name, or GRANT SELECT on it to the login"},
	{[]uint16{unknownDatabase}, "has no database of the name in source.url", "correct the name"},
	{[]uint16{1129}, "has blocked this host after many failed connections", "flush the server's host cache"},
	{[]uint16{1130}, "has no user for this host", "create the user of source.url for this host's address"},
	{[]uint16{1820, 1862}, "says that the login's password has expired", "give the user a new one, and put it in source.password"},
	{[]uint16{3118, 3955, 4150, 4151}, "has locked the login in source.url", "run ALTER USER ... ACCOUNT UNLOCK"},
	{[]uint16{1251, 1524}, "cannot use the login's authentication plugin", pluginRemedy},
	{[]uint16{3159}, "takes only TLS", "set source.tls, or remove sslmode=disable from source.url"},
	{[]uint16{tableDenied, columnDenied, 1227}, "denies a right to the login in source.url", "GRANT SELECT on the tables to the login"},
}

const pluginRemedy = "identify the user of source.url with caching_sha2_password, mysql_native_password or ed25519"

func hasNumber(err error, numbers ...uint16) bool {
	failure, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, failure.Number)
}

// classify leaves out the server's message, which can quote a row's value.
func classify(err error) error {
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return classifyNumber(failure.Number)
	}
	_, isFault := errors.AsType[*change.Fault](err)
	switch {
	case err == nil || isFault:
		return err
	case errors.Is(err, mysql.ErrNoTLS):
		return change.Blocking("the source database does not speak TLS",
			"give the server a certificate, or remove source.tls and the sslmode in source.url")
	case errors.Is(err, mysql.ErrCleartextPassword):
		return change.Blocking("the source database wants the password in clear text, which Tailrace sends only to a verified server",
			"set source.tls, or sslmode=verify-full in source.url")
	case errors.Is(err, mysql.ErrUnknownPlugin), errors.Is(err, mysql.ErrOldPassword):
		return change.Blocking("the source database asks for an authentication plugin that Tailrace lacks", pluginRemedy)
	}
	return fmt.Errorf("source.url: %w", err)
}

func classifyNumber(number uint16) error {
	for _, refusal := range refusals {
		if slices.Contains(refusal.numbers, number) {
			return change.Blocking(fmt.Sprintf("the source database %s (error %d)", refusal.cause, number), refusal.remedy)
		}
	}
	if number == lockWaitTimeout {
		return &change.Fault{Reason: change.Locked, Cause: "source.url: another session has locked the table"}
	}
	return fmt.Errorf("source.url: the server answers with error %d", number)
}
