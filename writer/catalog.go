package writer

import "context"

// Catalog is the part of a [Writer] that knows how tables relate to each other and to their past. Only PostgreSQL has it.
type Catalog interface {
	// PartitionTree returns the tables that a table is a partition of, and those that are partitions of it, at any depth.
	PartitionTree(ctx context.Context, name Name) (parents, partitions []Name, err error)
	// Identify tells a table from others that have had its name.
	Identify(ctx context.Context, name Name) (Identity, error)
}

// Identity has numbers that stay the same until a table is dropped, and are 0 for one that is missing.
type Identity struct {
	Table uint32
	// Positions is that of the state table which has the positions.
	Positions uint32
}
