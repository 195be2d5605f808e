// Package mysql reads a source database.
package mysql

import (
	"errors"

	"github.com/tailrace-cdc/tailrace/source"
)

// New does not connect yet.
func New(source.Options) (source.Database, error) {
	return nil, errors.New("source.url: this database cannot be read yet")
}
