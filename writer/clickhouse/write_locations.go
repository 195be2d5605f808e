package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

// location is a stored row that has not been deleted, by all the cells that decide which rows replace it.
type location struct {
	// identity is encoded like a chunk's key.
	identity []byte
	// unsent is RowBinary of the table's unsentPlaces.
	unsent  []byte
	version uint64
}

// unsentLocating returns the locating columns that the shape lacks, as that of a tombstone does.
func (t *table) unsentLocating() []column {
	if !t.shape.KeyOnly {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.found.Columns), func(c column) bool { return !c.stored() || !slices.Contains(t.locating, c.Name) })
}

// liveLocations returns the locations that match one of the identities in its first width columns. Unless those columns lead
// the table's ORDER BY or have an index, the server scans them.
//
// It does without FINAL, which would hide a row behind a newer one in another partition, though no merge removes it.
func (t *table) liveLocations(ctx context.Context, width int, identities [][]byte) ([]location, error) {
	if len(identities) == 0 {
		return nil, nil
	}
	q := t.newRowQuery(width, width)
	for _, identity := range identities {
		q.add(identity, false)
	}
	var cells []string
	for _, index := range t.identity {
		cells = append(cells, "formatRow('RowBinary', "+quote(t.columns[index].Name)+")")
	}
	unsent := t.unsentLocating()
	if len(unsent) > 0 {
		cells = append(cells, "formatRow('RowBinary', "+quoteAll(namesOf(unsent))+")")
	}
	// Of a row and a delete with one version either may count, so the row is taken to be live.
	answer, err := t.ask(ctx, q, fmt.Sprintf("SELECT max(%[1]s), %[2]s FROM %[3]s WHERE %[4]s GROUP BY %[2]s HAVING max((%[1]s, %[5]s = 0)).2",
		quote(t.version.Name), strings.Join(cells, ", "), qualified(t.name), q.condition("true"), quote(t.deleted.Name)))
	if err != nil {
		return nil, err
	}
	defer answer.close()
	var locations []location
	for {
		var version [8]byte
		_, err := io.ReadFull(answer.reader, version[:])
		if err == io.EOF { //nolint:errorlint // ReadFull returns it only between rows
			return locations, nil
		}
		p := location{version: binary.LittleEndian.Uint64(version[:])}
		if err == nil {
			p.identity, err = t.readIdentity(answer)
		}
		if err == nil && len(unsent) > 0 {
			var cell storedCell
			err = answer.readCell(&cell)
			p.unsent = cell.small
		}
		if err != nil {
			return nil, err
		}
		locations = append(locations, p)
	}
}

func (t *table) readIdentity(answer *lookup) (identity []byte, err error) {
	var cell storedCell
	for _, index := range t.identity {
		err := answer.readCell(&cell)
		switch {
		case err != nil:
			return nil, err
		case t.columns[index].holds.NotNull:
			identity = chunk.AppendField(identity, cell.small)
		case len(cell.small) == 0 || cell.small[0] == 1:
			identity = append(identity, chunk.NullField...)
		default:
			identity = chunk.AppendField(identity, cell.small[1:])
		}
	}
	return identity, nil
}
