package registry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

// confluentAnswer is a schema as Confluent's API gives it.
type confluentAnswer struct {
	Subject    string `json:"subject"`
	Schema     string `json:"schema"`
	SchemaType string `json:"schemaType"`
	References []struct {
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
	RuleSet  ruleSet `json:"ruleSet"`
	Metadata struct {
		Tags map[string][]string `json:"tags"` // by the path of a field
	} `json:"metadata"`
}

// fetchConfluent names the subject, because each of a registry's contexts counts its ids from 1, and the registry finds
// the context by the subject.
func (c *Client) fetchConfluent(ctx context.Context, id ID, subject string) (*Schema, error) {
	paths := []string{"/schemas/ids/" + id.String()}
	switch {
	case id.kind == guid:
		paths = []string{"/schemas/guids/" + id.String()}
	case subject != "":
		// A producer may name its subjects otherwise. Not every registry then falls back to the bare id by itself.
		paths = []string{paths[0] + "?subject=" + url.QueryEscape(subject), paths[0]}
	}
	f := c.newFetch()
	answer, err := f.askConfluent(ctx, paths[0])
	if errors.Is(err, errUnknown) && len(paths) > 1 {
		answer, err = f.askConfluent(ctx, paths[1])
	}
	if err != nil {
		return nil, err
	}
	if err := f.gather(ctx, answer); err != nil {
		return nil, err
	}
	encrypted, err := answer.encryptedFields(f.texts)
	return &Schema{Texts: f.texts, BareBytes: true, encrypted: encrypted}, err
}

func (f *fetch) askConfluent(ctx context.Context, path string) (*confluentAnswer, error) {
	var answer confluentAnswer
	body, err := f.get(ctx, path)
	switch {
	case err != nil:
		return nil, err
	case json.Unmarshal(body, &answer) != nil || answer.Schema == "":
		return nil, errNotRegistry
	case answer.SchemaType != "" && answer.SchemaType != "AVRO":
		return nil, blocked(fmt.Sprintf("the records' schema is of type %.40q", answer.SchemaType),
			"write the topic as Avro, or as JSON with Kafka's JsonConverter")
	}
	return &answer, nil
}

// contextPrefix is how a subject outside the default context begins, as in ":.staging:orders-value".
var contextPrefix = regexp.MustCompile(`^:\.[^:]+:`)

// gather adds a schema's text, after those of its references. One that names no context is in its parent's.
func (f *fetch) gather(ctx context.Context, schema *confluentAnswer) error {
	for _, reference := range schema.References {
		subject := reference.Subject
		if !strings.HasPrefix(subject, ":.") {
			subject = contextPrefix.FindString(schema.Subject) + subject
		}
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(subject), reference.Version)
		if f.visited[path] {
			continue
		}
		referred, err := f.askConfluent(ctx, path)
		if err != nil {
			return err
		}
		if err := f.gather(ctx, referred); err != nil {
			return err
		}
	}
	f.texts = append(f.texts, schema.Schema)
	return nil
}
