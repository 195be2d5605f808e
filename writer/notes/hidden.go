package notes

import "time"

// Hiding is how a column is kept from a table.
type Hiding string

// The ways.
const (
	Dropped Hiding = "dropped"
	// Unlisted is dropped because `include` does not list it.
	Unlisted Hiding = "unlisted"
	Hashed   Hiding = "hashed"
	// Shown was hidden until a setting said otherwise.
	Shown Hiding = "shown"
)

// Hidden says that a worker has hidden a column. Its note has the column's name at the source.
type Hidden struct {
	How   Hiding    `json:"how"`
	Since time.Time `json:"since"`
	// Column is its name in the target.
	Column string `json:"column"`
	// Sample is the start of the hash of a fixed text. It shows that the secret has changed, and no more of the secret
	// than any stored hash does.
	Sample string `json:"sample,omitempty"`
	// Unfenced says that workers which were bound before may still write the column as they did.
	Unfenced bool `json:"unfenced,omitempty"`
}

// HiddenKind has a note for each column.
const HiddenKind Kind[Hidden] = "hidden"
