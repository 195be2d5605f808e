package verify

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/chunk"
)

const (
	// pagesInFlight are compared by the target while the next is read from the source.
	pagesInFlight = 2
	// A worker that heals stores its progress this often, or after candidatesKept if rows differ.
	checkpointInterval, candidatesKept = time.Second, 10 * time.Second
)

// comparedPage is a page of rows, and the result of a comparison that may still be running.
type comparedPage struct {
	rows []*sourceRow
	done chan error
}

// rowScan is one pass over the source's rows.
type rowScan struct {
	*sourceCheck
	visitKeys keyVisitor
	inFlight  []comparedPage
	// candidates have differed once, which replication may explain.
	candidates sizedList[*sourceRow]
	// settledAt is when the last checkpoint was due.
	settledAt time.Time
}

// keyVisitor is shown a page of the source's keys.
type keyVisitor func(ctx context.Context, keys [][]byte) error

// compareRows finds the missing and the different rows. visitKeys may be nil.
func (c *sourceCheck) compareRows(ctx context.Context, visitKeys keyVisitor) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &rowScan{sourceCheck: c, visitKeys: visitKeys, settledAt: time.Now()}
	var after source.Key
	if c.healing != nil && len(c.healing.After) == len(c.rows.table.Key) {
		after = c.healing.After
	}
	err := c.rows.eachPage(ctx, after, false, func(rows []*sourceRow) error {
		page := comparedPage{rows, make(chan error, 1)}
		go func() { page.done <- c.rows.binding.compareRows(ctx, rows) }()
		s.inFlight = append(s.inFlight, page)
		return s.finishPages(ctx, pagesInFlight-1)
	})
	if err == nil {
		err = s.finishPages(ctx, 0)
	}
	if err != nil {
		return err
	}
	return c.confirm(ctx, s.candidates.take(), firstTry)
}

// finishPages takes the results of the oldest pages, until only so many are left.
func (s *rowScan) finishPages(ctx context.Context, left int) error {
	for len(s.inFlight) > left {
		page := s.inFlight[0]
		s.inFlight = slices.Delete(s.inFlight, 0, 1)
		if err := <-page.done; err != nil {
			return err
		}
		if err := s.take(ctx, page.rows); err != nil {
			return err
		}
	}
	return nil
}

func (s *rowScan) take(ctx context.Context, rows []*sourceRow) error {
	s.report.SourceRows += int64(len(rows))
	s.showProgress("comparing", s.report.SourceRows, s.rows.table.EstimatedRows)
	if s.visitKeys != nil {
		if err := s.visitKeys(ctx, s.rows.keysOf(rows)); err != nil {
			return err
		}
	}
	for _, row := range rows {
		if row.Key == nil { // no event can bring a key that the table cannot hold
			s.report.add(SourceDifference{Kind: Missing})
			s.report.addProblem(row.misfit)
		} else if !row.isEqual() {
			s.candidates.add(row)
		}
	}
	if s.candidates.bytes > s.topic.budget || (s.healing != nil && time.Since(s.settledAt) > candidatesKept) {
		if err := s.confirm(ctx, s.candidates.take(), firstTry); err != nil {
			return err
		}
	}
	return s.checkpoint(rows[len(rows)-1].sourceKey)
}

// checkpoint tells a worker that heals how far every row is equal.
func (s *rowScan) checkpoint(last source.Key) error {
	if s.healing == nil || len(s.candidates.items) > 0 || time.Since(s.settledAt) < checkpointInterval {
		return nil
	}
	s.settledAt = time.Now()
	settings := s.topic.clients.Config.TableFor(s.topic.name).DecoderOptions()
	isHidden := func(index int) bool {
		name := s.rows.table.Columns[index].Name
		column := settings.Column(name)
		return column.Drop || column.Pepper != nil || slices.Contains(s.rows.leftOut, name)
	}
	if s.report.Problem != nil || len(s.deferred.items) > 0 || s.healing.Checkpoint == nil || slices.ContainsFunc(s.rows.table.Key, isHidden) {
		return nil
	}
	return s.healing.Checkpoint(last)
}

// scanKeys reads only the source's keys.
func (c *sourceCheck) scanKeys(ctx context.Context, visit keyVisitor) error {
	var done int64
	defer func(pageRows int) { c.rows.pageRows = pageRows }(c.rows.pageRows) // whole rows are larger
	return c.rows.eachPage(ctx, nil, true, func(rows []*sourceRow) error {
		done += int64(len(rows))
		c.showProgress("reading the source's keys", done, c.rows.table.EstimatedRows)
		return visit(ctx, c.rows.keysOf(rows))
	})
}

func (r *sourceReader) keysOf(rows []*sourceRow) [][]byte {
	keys := make([][]byte, 0, len(rows))
	for _, row := range rows {
		if row.Key != nil {
			keys = append(keys, r.binding.idOf(row.Key))
		} else {
			r.hasMisfitKey = true
		}
	}
	return keys
}

// compareRows sets each row's found. Bisection finds the rows with a value that the target rejects for its column's type.
func (b *binding) compareRows(ctx context.Context, rows []*sourceRow) error {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *sourceRow) bool { return r.Key == nil })
	if len(rows) == 0 {
		return nil
	}
	return retry.Bisect(rows, func(part []*sourceRow) (split bool, err error) {
		steps := make([]chunk.Step, len(part))
		for i, row := range part {
			steps[i] = row.Step
		}
		found, err := b.compareSteps(ctx, steps)
		rejected := change.ClassOf(err) == change.BadRecord
		if row := part[0]; rejected && len(part) == 1 {
			if row.misfit != nil { // its key is at fault
				row.found = writer.Found{}
				return false, nil
			}
			row.misfit, row.Row = change.Lasting(err), nil
			return false, b.compareRows(ctx, part)
		}
		for i := range found {
			part[i].found = found[i]
		}
		if err == nil {
			err = b.compareSpellings(ctx, part)
		}
		return rejected, err
	})
}

// agree reports whether two encoded rows are equal in the columns that are compared.
func (b *binding) agree(one, other []byte) bool {
	if len(b.uncompared) == 0 || len(one) == 0 || len(other) == 0 {
		return bytes.Equal(one, other)
	}
	others := fieldsOf(other)
	for i, field := range chunk.Fields(one) {
		if !slices.Contains(b.uncompared, i) && !bytes.Equal(field, others[i]) {
			return false
		}
	}
	return true
}
