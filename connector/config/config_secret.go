package config

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

const mask = "[secret]"

// Secret is a value that prints as a mask under fmt, slog and JSON. The zero Secret is not set.
type Secret struct {
	// A closure, because fmt prints the fields of a Secret that it finds in an unexported field.
	reveal func() (string, error)
}

// IsSet reports whether a value was given.
func (s Secret) IsSet() bool { return s.reveal != nil }

// Reveal returns the value, or "" if none is set. It rereads ${file:PATH} on every call, so that a password can be
// rotated under a running worker.
func (s Secret) Reveal() (string, error) {
	if !s.IsSet() {
		return "", nil
	}
	return s.reveal()
}

// Format writes the mask, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, mask) }

// LogValue returns the mask.
func (Secret) LogValue() slog.Value { return slog.StringValue(mask) }

// MarshalText returns the mask.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }

// set keeps the text unexpanded, and tries it once so that a mistake shows at the start.
func (s *Secret) set(written string, variables map[string]string) error {
	if written != "" {
		s.reveal = func() (string, error) { return expand(written, variables, true) }
	}
	_, err := s.Reveal()
	return err
}

// Reread is like [Secret.Reveal], but a missing file is a block, which a running worker waits out. key names the secret in that block.
func (s Secret) Reread(key string) (string, error) {
	text, err := s.Reveal()
	if err != nil {
		return "", change.Blocking(key+": "+err.Error(), "put the file back")
	}
	return text, nil
}
