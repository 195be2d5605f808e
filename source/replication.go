package source

import "slices"

// ReplicationQuery says how much of [Replication] to read.
type ReplicationQuery struct {
	// Tables, if not nil, are the only ones to read.
	Tables []Name
	// FindsRows sets [LoggedTable.HasRows], at the cost of a statement for each table.
	FindsRows bool
}

// Replication is the part of the catalog that decides what the source's log gives a connector.
type Replication struct {
	// Variables has the server's settings that concern its log, by their names in lower case.
	Variables map[string]string
	Tables    []LoggedTable
	// Publications and Roles are PostgreSQL's.
	Publications []Publication
	Roles        []Role
}

// LoggedTable is a table as replication sees it.
type LoggedTable struct {
	Name    Name
	Columns []LoggedColumn
	// IsReadable says that the login may read the table. Without that, HasRows is false.
	IsReadable, HasRows bool
	HasPrimaryKey       bool
	// Cascades says that a foreign key's action changes the table's rows on MySQL.
	Cascades bool

	// The rest is PostgreSQL's.
	Identity        Identity
	KeyIsDeferrable bool
	IsPartitioned   bool
	// Root is the topmost table of which this is a partition, or else zero.
	Root Name
	// IsInherited says that other tables inherit from this one.
	IsInherited bool
	IsUnlogged  bool
	// HasRowSecurity applies to every role but the one in ExemptOwner, which may be empty.
	HasRowSecurity bool
	ExemptOwner    string
}

// Identity is a table's replica identity: the old values that PostgreSQL logs with an update or a delete.
type Identity string

// The identities.
const (
	KeyIdentity   Identity = "key"   // the primary key, or the unique index that stands in for one
	OtherIdentity Identity = "other" // an index that is not the primary key's
	FullIdentity  Identity = "full"
	NoIdentity    Identity = "none"
)

// LoggedColumn is a column as replication sees it.
type LoggedColumn struct {
	Name string
	// Type is the catalog's name for the type, or for an array's elements, below any domain: such as "int4", "enum" or
	// "bigint unsigned". An array of a domain has "domain".
	Type    string
	IsArray bool
	// SecondDigits is how many digits of a second a time or a timestamp has.
	SecondDigits           int
	IsNullable, HasDefault bool
	// IsStored and IsVirtual mark PostgreSQL's generated columns.
	IsStored, IsVirtual bool
}

// Publication is one of PostgreSQL's.
type Publication struct {
	Name string
	// Omits has those of "insert", "update", "delete" and "truncate" that it does not publish.
	Omits                     []string
	ViaRoot, HasStoredColumns bool
	Tables                    map[Name]Published
}

// Published is how a publication has a table.
type Published struct {
	HasRowFilter bool
	// Columns is nil unless the publication has a column list for the table.
	Columns []string
}

// Omits reports whether a column list leaves a column out.
func (p Published) Omits(column string) bool {
	return p.Columns != nil && !slices.Contains(p.Columns, column)
}

// Role is one of PostgreSQL's that can log in.
type Role struct {
	Name                string
	BypassesRowSecurity bool
}
