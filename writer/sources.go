package writer

import "context"

// Sources keeps which topics write to which table.
type Sources interface {
	// List returns all topics, in any group, that write to a table.
	List(ctx context.Context, name Name) ([]TableSource, error)
	// Record stores one of the group's topics, unless the stored entry has a higher version.
	Record(ctx context.Context, name Name, source TableSource) error
}

// TableSource is a group's topic that writes to a table.
type TableSource struct {
	Group, Topic string
	// Named says that the config names the table itself, rather than a pattern, so that others may share it.
	Named bool
	// Columns become the next [Route.Former], and Version is that of the record which had them.
	Columns []string
	Version uint64
}
