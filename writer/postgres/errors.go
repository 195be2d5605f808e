package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// errorRule is how an SQLSTATE is reported.
type errorRule struct {
	class change.Class
	// cause stands in for the server's message wherever that can hold a row's values. Without one, the message is used.
	cause  string
	remedy string
}

const (
	cardinalityViolation  = "21000"
	restrictViolation     = "23001"
	notNullViolation      = "23502"
	foreignKeyViolation   = "23503"
	uniqueViolation       = "23505"
	exclusionViolation    = "23P01"
	insufficientPrivilege = "42501"
	noMatchingUniqueIndex = "42P10"
	pastLimit             = "54000"
	lockNotAvailable      = "55P03"
	internalError         = "XX000"
)

// findPartition is the routine that reports a missing partition, which shares its code with CHECK constraints.
const findPartition = "ExecFindPartition"

// wraparoundGuards are the routines that stop all writes until a vacuum, under the code of a row that is too large.
var wraparoundGuards = []string{"GetNewTransactionId", "GetNewMultiXactId"}

// conflictCodes are the violations that the rows of other partitions or topics may resolve.
var conflictCodes = []string{restrictViolation, foreignKeyViolation, uniqueViolation, exclusionViolation}

const (
	fixValue      = "change the column or its constraint so that it takes the value"
	fixForeignKey = "it goes on once the other rows are written; " +
		"if they never are, set `triggers: skip` under target, or drop the foreign key" + orTransactions
	orTransactions = "  or, to keep foreign keys on and write the tables together, set `consistency: transaction` under target"
	fixUniqueIndex = "it goes on once the other row gives the value up; " +
		"if it never does, fix that row, make the constraint DEFERRABLE, or drop it"
	fixTable = "fix the table; the server's log has the details"
)

// errorRules is keyed by SQLSTATE, or by its class, which is its first two characters.
var errorRules = map[string]errorRule{
	"08":                 {class: change.Transient},
	"0A":                 {change.Blocked, "", fixTable},
	cardinalityViolation: {change.BadRecord, "two rows have keys that the server takes for one", "key the table as its source is keyed"},
	"22":                 {change.BadRecord, "the server refuses the value", fixValue},
	"2200H":              {change.Blocked, "", "give the sequence room with ALTER SEQUENCE, and its column a wider type if need be"},
	"23":                 {change.Blocked, "a constraint is violated", "drop the constraint, or fix the rows that clash"},
	restrictViolation:    {change.Blocked, "a foreign key is violated", fixForeignKey},
	notNullViolation:     {change.BadRecord, "the value is NULL where NULL is not allowed", fixValue},
	foreignKeyViolation:  {change.Blocked, "a foreign key is violated", fixForeignKey},
	uniqueViolation:      {change.Blocked, "a unique index is violated", fixUniqueIndex},
	exclusionViolation:   {change.Blocked, "an exclusion constraint is violated", fixUniqueIndex},
	"23514":              {change.BadRecord, "a CHECK constraint refuses the row", fixValue},
	"25P03":              {class: change.Transient},
	"25P04":              {class: change.Transient},
	"25006":              {change.Blocked, "", "point target.url at the primary, or make the database writable"},
	"27": {change.Blocked, "a trigger has changed a row that the same write changes",
		"fix the trigger, or set `triggers: skip` under target"},
	"2D":    {change.Blocked, "a procedure ends the transaction", "take COMMIT and ROLLBACK out of it"},
	"3F000": {change.Blocked, "", "create the schema"},
	"40":    {class: change.Transient},
	"42":    {change.Blocked, "", fixTable},
	insufficientPrivilege: {change.Blocked, "",
		"grant the privilege to the user in target.url; a table with row security needs its owner, or BYPASSRLS"},
	"42601":               {change.BadRecord, "the server cannot parse the value", fixValue}, // how hstore, ltree and tsvector refuse text
	noMatchingUniqueIndex: {change.Blocked, "the table has no unique index on exactly the key's columns", "add a primary key on them"},
	"44":                  {change.BadRecord, "a view's check option refuses the row", fixValue},
	"53":                  {class: change.Transient},
	"54": {change.BadRecord, "the row is past a limit of the server",
		"the server's log names the limit; most often a value is too large for an index"},
	"55":             {change.Blocked, "", fixTable},
	"55006":          {class: change.Transient},
	lockNotAvailable: {change.Transient, "another session holds a lock on the table or on its position", ""},
	"57":             {class: change.Transient},
	"58":             {class: change.Transient},
	"P0":             {change.BadRecord, "a trigger or a function refuses the row", "fix it; the server's log has its message"},
}

// classify gives an error its class, and strips it of row values. It is the one place that chooses a class.
func (t *target) classify(err error) error {
	err = loginOf(t.options).Explain(err)
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	code := server.Code
	rule, known := errorRules[code]
	if !known {
		rule, known = errorRules[code[:min(2, len(code))]]
	}
	if server.Routine == findPartition {
		rule = errorRule{change.Blocked, "the table has no partition for a row", "create the partition"}
	}
	if t.settings.Transactions && slices.Contains(conflictCodes, code) {
		rule.remedy = conflictRemedy(server)
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	if server.Code == pastLimit && slices.Contains(wraparoundGuards, server.Routine) {
		rule = errorRule{change.Transient, "the server has run out of transaction ids, and takes no writes until it is vacuumed", ""}
	}
	if tooLarge, is := sizeRule(server); is {
		rule, known = tooLarge, true
	}
	// A function can raise any code with any text, and can build a statement from values.
	builtFromValues := server.InternalQuery != "" && server.Code != insufficientPrivilege
	if rule.cause == "" && (!known || server.Routine == "exec_stmt_raise" || builtFromValues) {
		rule.cause = "the server reports an error, whose message is in its log"
	}
	if rule.cause == "" {
		rule.cause = server.Message
	}
	details := []string{"SQLSTATE " + server.Code}
	if server.ConstraintName != "" {
		details = append(details, "constraint "+quote(server.ConstraintName))
	}
	fault := &change.Fault{
		Class: rule.class, Column: server.ColumnName, Remedy: rule.remedy, Cause: fmt.Sprintf("%s (%s)", rule.cause, strings.Join(details, ", ")),
	}
	switch {
	case slices.Contains(conflictCodes, server.Code):
		fault.Reason = change.ConstraintConflict
	case server.Code == lockNotAvailable:
		fault.Reason = change.Locked
	case !known && !connecting:
		fault.Reason = change.Refused
	}
	return fault
}

// conflictRemedy is for whole transactions, where no other write will come to resolve a conflict.
func conflictRemedy(server *pgconn.PgError) string {
	if server.Code == uniqueViolation || server.Code == exclusionViolation {
		return "if the source has the constraint too, make it DEFERRABLE here; otherwise drop it"
	}
	return "if a table lacks rows that the source has, or has others, put that right: the server's log has the key" +
		"  or, if the source does not enforce the foreign key: " +
		dropConstraintSQL(writer.Name{Schema: server.SchemaName, Table: server.TableName}, server.ConstraintName) + ";"
}

func dropConstraintSQL(table writer.Name, name string) string {
	return "ALTER TABLE " + qualified(table) + " DROP CONSTRAINT " + quote(name)
}

// sizeRule knows the refusals of a value for its size, one of which has only the code of an internal error.
func sizeRule(server *pgconn.PgError) (errorRule, bool) {
	switch {
	case server.Code == pastLimit && strings.HasPrefix(server.File, "jsonb"):
		return errorRule{change.BadRecord, "the value is too large for jsonb, which holds at most 256 MiB", "make the column json or text"}, true
	case server.Code == internalError && strings.HasPrefix(server.Message, "invalid memory alloc request size"):
		return errorRule{change.BadRecord, "the server would need more than 1 GiB in one piece for the row",
			"make its large column text or bytea, or leave that out with `drop: true`"}, true
	}
	return errorRule{}, false
}

// codeOf returns an error's SQLSTATE, if it has one.
func codeOf(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// refusalOf turns the error of a statement that was only planned into a finding, unless it is transient. No row has been
// sent, so the server's message can be shown.
func (t *target) refusalOf(err error) (change.Finding, error) {
	server, _ := errors.AsType[*pgconn.PgError](err)
	fault, _ := errors.AsType[*change.Fault](t.classify(err))
	if server == nil || fault.Class == change.Transient {
		return change.Finding{}, err
	}
	return block(fmt.Sprintf("the server refuses the statement: %s (SQLSTATE %s)", server.Message, server.Code), fault.Remedy), nil
}
