package decode

import (
	"context"
	"net/http"
	"sync"

	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode/internal/registry"
)

// RegistryOptions say how to reach a schema registry.
type RegistryOptions struct {
	// URL is that of a Confluent-compatible API, or of Apicurio's if it ends in /apis/registry/v2 or v3.
	URL string
	// TLS names files, which are read for each request.
	TLS tlsfiles.Files
	// Authorize adds credentials to each request.
	Authorize func(*http.Request) error
	// PrefixID says which of Apicurio's ids a prefix holds: "global" or "content". If it is empty, the two must agree.
	PrefixID string
}

// maxRegistryBytes bounds the schemas that are kept between being fetched and being compiled by each topic's decoder.
const maxRegistryBytes = 16 << 20

// Registry has the Avro schemas of all topics. It is safe for concurrent use.
type Registry struct {
	client registry.Client

	mu      sync.Mutex
	schemas map[schemaName]*registry.Schema
	bytes   int
}

// schemaName has the subject too, because one id can mean another schema in each of a registry's contexts.
type schemaName struct {
	id      registry.ID
	subject string
}

// NewRegistry returns a registry. It does not connect yet.
func NewRegistry(options RegistryOptions) *Registry {
	return &Registry{
		client:  registry.Client{URL: options.URL, HTTP: tlsfiles.Registry(options.TLS).Client(), Authorize: options.Authorize, PrefixID: options.PrefixID},
		schemas: map[schemaName]*registry.Schema{},
	}
}

// Ping tests that the registry answers. A refused login or certificate is a blocking fault; any other error may pass.
func (r *Registry) Ping(ctx context.Context) error { return r.client.Ping(ctx) }

func (r *Registry) known(name schemaName) *registry.Schema {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.schemas[name]
}

// UnknownSchema is the error of a record that can be decoded once its schema has been fetched. Decoding never waits.
type UnknownSchema struct {
	registry *Registry
	name     schemaName
}

func (u *UnknownSchema) Error() string { return "schema " + u.name.id.String() + " from the registry" }

// Fetch asks the registry. A failure is not remembered.
func (u *UnknownSchema) Fetch(ctx context.Context) error {
	r := u.registry
	schema, err := r.client.Fetch(ctx, u.name.id, u.name.subject)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bytes > maxRegistryBytes {
		r.schemas, r.bytes = map[schemaName]*registry.Schema{}, 0
	}
	r.schemas[u.name] = schema
	for _, text := range schema.Texts {
		r.bytes += len(text)
	}
	return nil
}
