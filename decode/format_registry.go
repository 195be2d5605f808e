package decode

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/tailrace-cdc/tailrace/decode/internal/registry"
)

// RegistryOptions say how to reach a schema registry.
type RegistryOptions struct {
	// URL is that of a Confluent-compatible API, or of Apicurio's if it ends in /apis/registry/v2 or v3.
	URL string
	// HTTP makes the requests, and so decides about TLS and proxies.
	HTTP *http.Client
	// Authorize adds credentials to each request.
	Authorize func(*http.Request) error
	// PrefixID says which of Apicurio's ids a prefix holds: "global" or "content". If it is empty, the two must agree.
	PrefixID string
}

// maxRegistryBytes bounds the schemas that are kept between being fetched and being compiled by each topic's decoder.
const maxRegistryBytes = 16 << 20

// Registry fetches and caches the schemas of all topics. It is safe for concurrent use.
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
		client: registry.Client{
			URL: options.URL, HTTP: options.HTTP, Authorize: options.Authorize, PrefixID: options.PrefixID,
			Types: slices.Collect(maps.Keys(registryFormats)),
		},
		schemas: map[schemaName]*registry.Schema{},
	}
}

// Ping tests that the registry answers. A refused login or certificate is a blocking fault; any other error is transient.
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

// registryPlan returns the plan of the schema that an id names, or an [UnknownSchema] if that is not fetched yet.
func (d *Decoder) registryPlan(side side, topic string, id registry.ID) (*plan, error) {
	cacheID := planID{side: side, registryID: id}
	if p := d.plans[cacheID]; p != nil {
		return p, nil
	}
	if d.options.Registry == nil {
		cause := fmt.Sprintf("the record's %s is framed as Avro, and no schema registry is configured", side)
		if side == keySide {
			cause += "; or it is " + binaryKey
		}
		return nil, blocked("", cause, "set schema_registry.url")
	}
	name := schemaName{id, topic + "-" + side.String()}
	registered := d.options.Registry.known(name)
	if registered == nil {
		return nil, &UnknownSchema{d.options.Registry, name}
	}
	format, schema, err := registryFormats[registered.Type](registered)
	if err != nil {
		return nil, blocked("", fmt.Sprintf("schema %s cannot be used: %v", id, err),
			"check that schema_registry.url names the registry that the producer uses")
	}
	p, err := d.compile(format, side, schema, "")
	if err != nil {
		return nil, err
	}
	if err := refuseCiphertext(p, registered); err != nil {
		return nil, err
	}
	if err := d.refuseNestedRows(p); err != nil {
		return nil, err
	}
	p.registryID = id
	d.plans.put(cacheID, p, maxCached)
	return p, nil
}
