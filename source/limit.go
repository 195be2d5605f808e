package source

import (
	"context"
	"sync"
	"time"
)

// Limit returns a database whose reads together average at most so many rows a second. 0 is no limit.
func Limit(database Database, rowsPerSecond int) Database {
	if rowsPerSecond == 0 {
		return database
	}
	return &limited{Database: database, rowsPerSecond: rowsPerSecond}
}

// limited waits between reads, so that no transaction is kept open.
type limited struct {
	Database
	rowsPerSecond int

	mu sync.Mutex
	// next is when the next read may begin.
	next time.Time
}

func (l *limited) Read(ctx context.Context, query Query, visit func(Row) error) error {
	rows := max(len(query.Keys), query.Limit)
	select {
	case <-time.After(time.Until(l.reserve(rows))):
	case <-ctx.Done():
		return ctx.Err()
	}
	err := l.Database.Read(ctx, query, func(row Row) error {
		rows--
		return visit(row)
	})
	if query.Keys == nil {
		l.reserve(-rows) // the table has ended before the limit
	}
	return err
}

// reserve takes the time that some rows are worth, and returns when it begins.
func (l *limited) reserve(rows int) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := l.next
	if now := time.Now(); start.Before(now) {
		start = now
	}
	l.next = start.Add(time.Duration(rows) * time.Second / time.Duration(l.rowsPerSecond))
	return start
}
