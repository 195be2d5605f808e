package decode

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Catalog has the types of a topic's columns at the source. Decoding never calls it, but returns a [Pending] error that
// does. It is safe for concurrent use.
type Catalog interface {
	// NewResolver returns the resolver of one stream.
	NewResolver() Resolver
	// Refine returns the source's types of the columns that have them in the table. It never blocks a topic.
	Refine(ctx context.Context, request RefineRequest) (map[string]change.Type, error)
}

// Resolver says how to read the fields of an envelope that has no schema. It blocks if that cannot be known.
type Resolver func(context.Context, Question) (Answer, error)

// Question is about one record's row or key.
type Question struct {
	Partition int32
	Offset    int64
	// Event is zero for a tombstone.
	Event change.SourceEvent
	// Run identifies the connector's run, if records say.
	Run    string
	IsKey  bool
	Fields []Field
}

// Answer holds for the later records too that have the same partition, source table and run.
type Answer struct {
	// Readings has an entry for each of the question's fields.
	Readings map[string]Reading
	// EndOffset is that of the first record for which the answer may not hold.
	EndOffset int64
	// NotBefore, if set, excludes older events, such as those that a restarted connector sends again.
	NotBefore time.Time
}

// Reading says how to read a field. The zero value reads it as if there were no catalog.
type Reading struct {
	Column *change.SourceColumn
	// OnlyNull says that any other value needs a new question.
	OnlyNull bool
}

// RefineRequest is about a record that has a schema.
type RefineRequest struct {
	Event change.SourceEvent
	// Columns are those that the config neither drops nor declares. Missing are the ones among them that the table lacks.
	Columns, Missing []string
	// Outgrown, if set, names a column whose value is too large for OutgrownType. The result must give it another type.
	Outgrown     string
	OutgrownType change.Type
}

func (d *Decoder) usesCatalog() bool {
	return d.options.Catalog != nil && d.target != nil && !d.traits.anyProducer
}
