package writer

import (
	"context"
	"slices"
	"time"
)

// Notes is a general store for what Tailrace must remember of a topic beside its positions. A writer does not look
// into a note's body.
type Notes interface {
	// List returns the notes that pass a filter, in the order of topic, kind and name. A missing table has none.
	List(ctx context.Context, filter NoteFilter) ([]Note, error)
	// Put stores notes for the writer's own group, in place of any with the same topic, kind and name. It creates
	// their table if that is missing, or else returns a block with the statements.
	Put(ctx context.Context, notes []Note) error
	// Remove removes those of the group's notes, by topic, kind and name, that are there.
	Remove(ctx context.Context, notes []Note) error
}

// Note is one stored fact about a topic.
type Note struct {
	// Group and StoredAt, which is by the target's clock, are set by the writer.
	Group    string
	StoredAt time.Time

	Topic, Kind, Name string
	// Table is the topic's table as a [Traits.Label], or empty if the note is not looked up by table.
	Table string
	// Body is JSON.
	Body string
}

// NoteFilter chooses notes. A field that is empty does not narrow the choice.
type NoteFilter struct {
	// AnyGroup asks for other groups' notes too.
	AnyGroup           bool
	Topic, Table, Kind string
	Names              []string
	StoredBefore       time.Time
	// Limit, which cannot go with Names, keeps only the first so many.
	Limit int
}

// Passes reports whether the filter, as the writer of a group applies it, chooses a note.
func (f NoteFilter) Passes(note Note, group string) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return (f.AnyGroup || note.Group == group) && is(f.Topic, note.Topic) && is(f.Table, note.Table) && is(f.Kind, note.Kind) &&
		(len(f.Names) == 0 || slices.Contains(f.Names, note.Name)) && (f.StoredBefore.IsZero() || note.StoredAt.Before(f.StoredBefore))
}

// WithoutNotes ends the warning that the table of notes is missing and may not be created.
const WithoutNotes = "; until it exists, a topic blocks when it has something to store there, and changes to a source's " +
	"table or types that come during a restart go unnoticed"
