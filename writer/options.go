package writer

import (
	"crypto/tls"
	"log/slog"
	"net/http"
)

// Options configure any target.
type Options struct {
	URL string
	// Username and Password, if set, override the URL's. They are called for each new connection or request, so that a
	// secret can be replaced while Tailrace runs.
	Username, Password func() (string, error)
	// TLS may be nil, which leaves everything to the URL.
	TLS TLS
	// Group is the consumer group whose positions are read and moved.
	Group string
	// CreateTables allows the writer to create missing tables, and Evolve to add and widen the columns of others.
	CreateTables, Evolve bool
	// Connections is how many writes run at once.
	Connections int
	Log         *slog.Logger
}

// TLS secures the connections to a target, with files that can be replaced at any time.
type TLS interface {
	// HasFiles reports whether the user has named a file. The server's certificate and name must then be verified.
	HasFiles() bool
	// Load reads the files as they are now.
	Load() (*tls.Config, error)
	// Transport returns one with base's settings, which uses what the files hold at the time of each request.
	Transport(base *http.Transport) http.RoundTripper
	// Explain turns the error of a refused handshake into a fault, and returns other errors as they are.
	Explain(err error) error
}
