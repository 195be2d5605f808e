// Package exit has the errors that decide a command's exit code. [Mark] gives an error one of them, and [Refuse] and
// [Failure] build the two common kinds. cmd/tailrace turns them into numbers.
//
// It is not a promised API; only package connector is.
package exit

import (
	"errors"
	"fmt"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// The errors that have an exit code of their own.
var (
	ErrConfig      = errors.New("bad config")
	ErrBlocked     = errors.New("blocked, or stopped by a bad record")
	ErrUnreachable = errors.New("unreachable")
)

// CheckServer is the remedy for a server that could not be reached.
const CheckServer = "see that the server is up, and check its address in the config"

// Mark makes err match kind, which is one of the errors above, without changing its text.
func Mark(err, kind error) error { return marked{err, kind} }

type marked struct {
	error
	kind error
}

func (m marked) Is(target error) bool { return target == m.kind }

// Refuse returns the error of a command whose arguments or config rule it out. It matches [ErrConfig].
func Refuse(cause, remedy string) error {
	return Mark(fmt.Errorf("%s\nhint:  %s", cause, remedy), ErrConfig)
}

// Failure turns a server's error into a command's: [ErrBlocked] for a lasting fault, and otherwise [ErrUnreachable].
// It returns nil for nil.
func Failure(server string, err error) error {
	if fault := change.Lasting(err); fault != nil {
		return Mark(fmt.Errorf("%w\nhint:  %s", fault, fault.Remedy), ErrBlocked)
	}
	if err != nil {
		return Mark(fmt.Errorf("could not ask %s: %w\nhint:  %s", server, err, CheckServer), ErrUnreachable)
	}
	return nil
}
