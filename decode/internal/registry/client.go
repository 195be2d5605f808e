// Package registry finds a record's schema: its id in the record's framing, and its text in a schema registry that
// speaks Confluent's API or Apicurio's.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Limits on one schema with all that it refers to.
const (
	maxSchemaBytes = 16 << 20
	maxRequests    = 1000
)

// Client fetches schemas. It is safe for concurrent use, and remembers nothing.
type Client struct {
	URL  string
	HTTP *http.Client
	// Authorize adds credentials to a request.
	Authorize func(*http.Request) error
	// PrefixID says which of Apicurio's ids a prefix holds: "global", "content", or "" if that is not known.
	PrefixID string
}

var apicurioURL = regexp.MustCompile(`/apis/registry/(v[23])/?$`)

// Schema is what a registry has under an id.
type Schema struct {
	// Texts end with the schema's own, after those of the schemas that it refers to.
	Texts []string
	// BareBytes says that a datum which is nothing but bytes has no length before it, as Confluent's serializers write it.
	BareBytes bool

	encrypted []string // patterns for the names of fields
}

// Fetch asks for a schema. The subject is the one that a producer gives it by default: TOPIC-key or TOPIC-value.
func (c *Client) Fetch(ctx context.Context, id ID, subject string) (*Schema, error) {
	api := apicurioURL.FindStringSubmatch(c.URL)
	switch {
	case api == nil && (id.kind == shortPrefixID || id.kind == guid):
		return c.fetchConfluent(ctx, id, subject)
	case api == nil:
		return nil, blocked("the records have Apicurio's framing, whose ids Confluent's API does not take", "end schema_registry.url in /apis/registry/v2 or /apis/registry/v3")
	case id.kind == guid:
		return nil, blocked("the records name their schema by a GUID, which Apicurio's API does not take", "point schema_registry.url at the registry that the producer uses")
	case id.kind == globalID || (id.kind != contentID && c.PrefixID == "global"):
		return c.fetchApicurio(ctx, api[1], "globalIds", id)
	case id.kind == contentID || c.PrefixID == "content":
		return c.fetchApicurio(ctx, api[1], "contentIds", id)
	}
	return c.fetchEitherID(ctx, api[1], id)
}

// Ping asks for something that takes no right to any one schema. A registry without that route has answered all the same.
func (c *Client) Ping(ctx context.Context) error {
	path := "/schemas/types"
	if apicurioURL.MatchString(c.URL) {
		path = "/system/info"
	}
	if _, err := c.newFetch().get(ctx, path); !errors.Is(err, errUnknown) {
		return err
	}
	return nil
}

// fetchEitherID reads a prefix that does not say which kind of id it holds, for as long as that makes no difference.
func (c *Client) fetchEitherID(ctx context.Context, version string, id ID) (*Schema, error) {
	global, globalErr := c.fetchApicurio(ctx, version, "globalIds", id)
	if globalErr != nil && !errors.Is(globalErr, errUnknown) {
		return nil, globalErr
	}
	content, err := c.fetchApicurio(ctx, version, "contentIds", id)
	switch {
	case err != nil && (globalErr != nil || !errors.Is(err, errUnknown)):
		return nil, err
	// That only one of the two is known settles nothing: the registry may be slow to know the other.
	case err != nil || globalErr != nil || !slices.Equal(global.Texts, content.Texts):
		return nil, blocked(fmt.Sprintf("the records do not say whether %s is a globalId or a contentId, and the two are not the same schema", id),
			"set schema_registry.prefix_id to global or content, as apicurio.registry.use-id is at the producer (by default global in 2.x, content in 3.x)")
	}
	return content, nil
}

func (c *Client) fetchApicurio(ctx context.Context, version, kind string, id ID) (*Schema, error) {
	f, path := c.newFetch(), fmt.Sprintf("/ids/%s/%d", kind, id.number)
	err := f.apicurio(ctx, version, path, path+"/references")
	return &Schema{Texts: f.texts}, err
}

func blocked(cause, remedy string) error {
	return &change.Fault{Class: change.Blocked, Cause: cause, Remedy: remedy}
}

// fetch gathers one schema and its references, each once.
type fetch struct {
	*Client
	texts     []string
	visited   map[string]bool
	bytesLeft int64
}

func (c *Client) newFetch() *fetch {
	return &fetch{Client: c, visited: map[string]bool{}, bytesLeft: maxSchemaBytes}
}

func (f *fetch) apicurio(ctx context.Context, version, contentPath, referencesPath string) error {
	if f.visited[contentPath] {
		return nil
	}
	text, err := f.get(ctx, contentPath)
	if err != nil {
		return err
	}
	var references []struct {
		GroupID    string         `json:"groupId"`
		ArtifactID string         `json:"artifactId"`
		Version    jsontext.Value `json:"version"`
	}
	// Releases from before references have no such route.
	if body, err := f.get(ctx, referencesPath); err != nil && !errors.Is(err, errUnknown) {
		return err
	} else if err == nil && json.Unmarshal(body, &references) != nil {
		return errNotRegistry
	}
	for _, reference := range references {
		if reference.GroupID == "" {
			reference.GroupID = "default"
		}
		path := fmt.Sprintf("/groups/%s/artifacts/%s/versions/%s", url.PathEscape(reference.GroupID), url.PathEscape(reference.ArtifactID),
			url.PathEscape(strings.Trim(string(reference.Version), `"`)))
		if err := f.apicurio(ctx, version, path+map[string]string{"v3": "/content"}[version], path+"/references"); err != nil {
			return err
		}
	}
	f.texts = append(f.texts, string(text))
	return nil
}

var (
	// errUnknown is passing: a producer can be quicker than the registry's replicas.
	errUnknown     = errors.New("the registry does not know it; if that lasts, check schema_registry.url")
	errNotRegistry = errors.New("the answer is not a schema registry's; check schema_registry.url")
)

func (f *fetch) get(ctx context.Context, path string) ([]byte, error) {
	f.visited[path] = true
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(f.URL, "/")+path, nil)
	if err == nil {
		err = f.Authorize(request)
	}
	if err != nil {
		return nil, err
	}
	response, err := f.HTTP.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL, which may hold credentials
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return nil, errUnknown
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, blocked("the schema registry answers "+response.Status, "check schema_registry.username and password, or token, and that they may read schemas")
	default:
		return nil, fmt.Errorf("the registry answers with status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, f.bytesLeft+1))
	if f.bytesLeft -= int64(len(body)); f.bytesLeft < 0 || len(f.visited) > maxRequests {
		return nil, blocked(fmt.Sprintf("a schema with its references is past the limit of %d MiB or %d requests", maxSchemaBytes>>20, maxRequests), "give the topic a smaller schema")
	}
	return body, err
}
