// Package decode turns Kafka records into changes. It knows no database.
//
// A [Decoder] belongs to one topic, and keeps the plans that it has compiled from that topic's schemas. A [Stream]
// reads one of the topic's partitions; since schemas rarely change, it tries the last record's plans first, and then
// neither parses a schema nor allocates.
//
// The schema of a key or a value is compiled into a plan (plan.go), whether it came inline (json.go), from a
// registry (avro.go) or was inferred (infer.go). A key's plan and a value's plan together give the shape of a change
// (shape.go), whose columns are then mapped to the target's (mapping.go, hash.go, added.go).
//
// Where records do not say enough, the decoder blocks (absent.go, guess.go, kept.go) or raises a suspicion (losses.go,
// defaults.go). What it must know of earlier records for that is stored in the target (memory.go).
package decode

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
	"github.com/tailrace-cdc/tailrace/decode/internal/jsonwire"
	"github.com/tailrace-cdc/tailrace/decode/internal/logical"
)

// Options say how to read one topic. The zero value reads Debezium's envelopes.
type Options struct {
	// Rows is for records that are rows themselves, flattened or plain, rather than envelopes.
	Rows bool
	Mode change.Mode
	// IgnoreDeletes and IgnoreTruncates skip those events.
	IgnoreDeletes, IgnoreTruncates bool
	// Absent says what it means that a plain row lacks a field which earlier ones had.
	Absent Absent
	// InferTypes lets columns be created from how Debezium's values look.
	InferTypes bool
	// Key names the columns that identify a row, in place of the record's key. They may include one added from $topic.
	Key []string
	// Added are the columns that follow the source's.
	Added []AddedColumn
	// Hidden names dropped and hashed columns that the topic is expected to have.
	Hidden []string
	// Kept names columns that the config includes or renames, so that the topic is expected to have them.
	Kept []string
	// Column returns a column's settings. It may be nil.
	Column func(name string) ColumnOptions
	// Placeholder is the source's unavailable.value.placeholder, if that is not the default.
	Placeholder string
	// Registry has the schemas of Avro records. It may be nil.
	Registry *Registry
	// Memory may be nil, unless Applies says that the changes will be written. The decoder then stores there what it
	// learns, and raises suspicions.
	Memory  Memory
	Applies bool
	// FindsSuspicions has changes carry their suspicions, as they do under Applies.
	FindsSuspicions bool
	// Warn is told once of each thing that is read in a way which the user should know of. It may be nil.
	Warn func(column, message string)
}

// ColumnOptions are the settings of one column.
type ColumnOptions struct {
	// Name, if set, is the column's name in the target.
	Name string
	// Type says what the values mean, where the events do not. It must pass [CheckType].
	Type    string
	Invalid change.Policy
	// HasInvalidPolicy says that Invalid was chosen, rather than left at its default.
	HasInvalidPolicy bool
	// Drop leaves the column unread. Otherwise Pepper, if not nil, is the key under which its values are hashed.
	Drop   bool
	Pepper []byte
	// Named says that the settings give the column's own name, so that the user knows of it.
	Named bool
}

func (c ColumnOptions) hides() bool { return c.Drop || c.Pepper != nil }

// CheckType says why text is not a type that a column can be given.
func CheckType(text string) error {
	_, err := logical.ParseDeclared(text)
	return err
}

// maxCached bounds each of a decoder's caches. A topic has a handful of schemas in use at once.
const maxCached = 64

// cache is a map that starts again when it is full.
type cache[K comparable, V any] map[K]V

func (c cache[K, V]) put(key K, value V, limit int) {
	if len(c) >= limit {
		clear(c)
	}
	c[key] = value
}

// Decoder reads one topic. It and its streams must be used by one goroutine at a time.
type Decoder struct {
	options     Options
	placeholder *logical.Placeholder
	json        jsonwire.Reader

	// What is known of the target, and has been learnt from records without schemas. era counts changes to the former.
	target        map[string]change.Type
	learned       cache[string, *connect.Schema]
	claimed       cache[string, bool] // the names, after mapping, of those records' columns
	targetVersion int
	ordered       bool
	// keepsBefore is set for a target that needs the old values of rows.
	keepsBefore bool

	plans  cache[planID, *plan]
	shapes cache[[2]*plan, *shape]
	warned cache[[2]string, bool]
	// seen has the source's columns so far, and whether each is hidden.
	seen cache[string, bool]

	history fieldHistory
	// proofs are those that have been stored, and suspicions those of replaced NULLs, by column and proof.
	proofs     cache[string, bool]
	suspicions cache[[2]string, *change.Suspicion]
	// fullIdentity says that the last update had its old row.
	fullIdentity bool
}

// New returns a decoder.
func New(options Options) *Decoder {
	options.Added, options.Key = slices.Clone(options.Added), slices.Clone(options.Key)
	for i, added := range options.Added {
		if at := slices.Index(options.Key, added.Name); at >= 0 {
			options.Added[i].isKey, options.Key = true, slices.Delete(options.Key, at, at+1)
		}
	}
	return &Decoder{
		options: options, placeholder: logical.NewPlaceholder(cmp.Or(options.Placeholder, logical.DefaultPlaceholder)),
		learned: cache[string, *connect.Schema]{}, plans: cache[planID, *plan]{}, shapes: cache[[2]*plan, *shape]{},
		warned: cache[[2]string, bool]{}, seen: cache[string, bool]{}, claimed: cache[string, bool]{},
		proofs: cache[string, bool]{}, suspicions: cache[[2]string, *change.Suspicion]{},
	}
}

// SetTarget tells the decoder the columns of the table that exists, which give types to records without schemas, and
// how many partitions the topic has.
func (d *Decoder) SetTarget(columns []change.Column, partitions int) {
	d.ordered = partitions == 1
	d.setColumns(columns)
}

func (d *Decoder) setColumns(columns []change.Column) {
	target := map[string]change.Type{}
	for _, column := range columns {
		target[column.Name] = column.Type
	}
	if !reflect.DeepEqual(target, d.target) {
		d.target = target
		d.targetVersion++
		clear(d.learned)
	}
}

// KeepBefore makes updates and deletes carry the row as it was. It reports whether that is news, in which case the
// shapes that have been handed out are not used again.
func (d *Decoder) KeepBefore() bool {
	if d.keepsBefore {
		return false
	}
	d.keepsBefore = true
	clear(d.plans)
	return true
}

// existing returns the type of the target's column for one of the source's. That of a hash says nothing of the
// source's values, and is unknown.
func (d *Decoder) existing(name string) (change.Type, bool) {
	options := d.column(name)
	t, exists := d.target[d.matchInTarget(cmp.Or(options.Name, name))]
	if options.hides() {
		t = change.Type{}
	}
	return t, exists
}

// matchInTarget finds a column as the writers do: by its name, or else by the one that differs only in letter case and
// that no other column of the events has.
func (d *Decoder) matchInTarget(name string) string {
	if _, exists := d.target[name]; exists {
		return name
	}
	var alike []string
	for other := range d.target {
		if strings.EqualFold(other, name) && !d.claimed[other] {
			alike = append(alike, other)
		}
	}
	if len(alike) == 1 {
		return alike[0]
	}
	return name
}

func (d *Decoder) column(name string) ColumnOptions {
	if d.options.Column == nil {
		return ColumnOptions{}
	}
	return d.options.Column(name)
}

// declared returns the type that the config gives a column, or nil.
func (d *Decoder) declared(name string) *logical.Declared {
	declared, _ := logical.ParseDeclared(d.column(name).Type) // it is either empty or checked
	return declared
}

func (d *Decoder) warn(column, message string) {
	if id := [2]string{column, message}; d.options.Warn != nil && !d.warned[id] {
		d.warned.put(id, true, connect.MaxFields)
		d.options.Warn(column, message)
	}
}

func blocked(column, cause, remedy string) error {
	return &change.Fault{Class: change.Blocked, Column: column, Cause: cause, Remedy: remedy}
}

func badRecord(column, cause string) error {
	return &change.Fault{Class: change.BadRecord, Column: column, Cause: cause}
}
