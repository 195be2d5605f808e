package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small file stand for a huge or an endless one.
const (
	maxValues = 100_000
	maxDepth  = 32
)

const quoteHint = "put the value in single quotes"

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// value is what the user wrote, as text. YAML's numbers, dates and booleans are not interpreted, so 0123 and 1e3 stay as they
// are. The fields are exported because koanf copies values by reflection.
type value struct {
	Kind   kind
	Text   string
	Items  []value // of a list, or of a mapping in the order written
	Name   string  // of a mapping's item
	Origin string  // "line 7", or a variable's name
	Flow   bool    // written inside { } or [ ]
	// Marked is set where YAML took the start of the value for a tag or an anchor, and dropped it.
	Marked bool
}

func (v value) absent() bool { return v.Kind == null && !v.Marked }

// parseYAML reads one document. Its errors hold none of the file's text.
func parseYAML(text []byte) (value, error) {
	var document *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF) && document == nil:
			return value{}, nil
		case errors.Is(err, io.EOF):
			c := converter{aliased: map[*yaml.Node]bool{}}
			c.findAliases(document)
			return c.convert(document, 0)
		case err != nil:
			return value{}, syntaxError(err)
		case next.Content[0].ShortTag() == "!!null":
			// A stray "---" starts an empty document.
		case document != nil:
			return value{}, fmt.Errorf("line %d: a second YAML document starts here; remove the --- and keep one", next.Line)
		default:
			document = next.Content[0]
		}
	}
}

func syntaxError(err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// This is the only parser error that quotes the file, so it is replaced.
		return errors.New("a value starts with *, which YAML takes for an alias; " + quoteHint)
	case strings.Contains(cause, "UTF-"), strings.Contains(cause, "Unicode character"), strings.Contains(cause, "control characters"):
		return fmt.Errorf("%s; save the file as plain text in UTF-8", cause)
	}
	return fmt.Errorf("not valid YAML: %s; indent with spaces and put one after each key's colon (not a tab or a no-break space), "+
		`and put single quotes around a value that holds any of { } [ ] * ! @ %% \ or ": "`, cause)
}

type converter struct {
	aliased map[*yaml.Node]bool
	values  int
}

func (c *converter) findAliases(n *yaml.Node) {
	if n.Kind == yaml.AliasNode {
		c.aliased[n.Alias] = true
	}
	for _, child := range n.Content {
		c.findAliases(child)
	}
}

func (c *converter) convert(n *yaml.Node, depth int) (value, error) {
	c.values++
	if c.values > maxValues || depth > maxDepth {
		return value{}, fmt.Errorf("line %d: more than %d values or %d levels, counting aliases; simplify the file", n.Line, maxValues, maxDepth)
	}
	v := value{Origin: fmt.Sprintf("line %d", n.Line), Marked: n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str"}
	switch n.Kind {
	case yaml.AliasNode:
		return c.convert(n.Alias, depth+1)
	case yaml.MappingNode:
		v.Kind = mapping
		var err error
		v.Items, err = c.convertItems(n, depth)
		return v, err
	case yaml.SequenceNode:
		v.Kind = list
		for _, child := range n.Content {
			item, err := c.convert(child, depth+1)
			if err != nil {
				return value{}, err
			}
			v.Items = append(v.Items, item)
		}
	default:
		v.Text = n.Value
		v.Marked = v.Marked || n.Anchor != "" && !c.aliased[n]
		if n.ShortTag() != "!!null" {
			v.Kind = scalar
		}
	}
	return v, nil
}

// convertItems converts a mapping's items, after those that it inherits through the merge key "<<".
func (c *converter) convertItems(n *yaml.Node, depth int) ([]value, error) {
	var own, offered []value
	taken := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		name := pair[0]
		item, err := c.convert(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		switch {
		case name.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a key must be plain text; if this is a value, %s", name.Line, quoteHint)
		case name.ShortTag() != "!!merge":
			item.Name, item.Origin, item.Flow = name.Value, fmt.Sprintf("line %d", name.Line), n.Style&yaml.FlowStyle != 0
			own = append(own, item)
			taken[item.Name] = true
		case item.Kind == list:
			offered = append(offered, item.Items...)
		default:
			offered = append(offered, item)
		}
	}
	var inherited []value
	for _, parent := range offered {
		if parent.Kind != mapping {
			return nil, fmt.Errorf("%s: << merges only keys with values; give it an alias of those", parent.Origin)
		}
		inherited = append(inherited, slices.DeleteFunc(parent.Items, func(item value) bool { return taken[item.Name] })...)
		for _, item := range inherited {
			taken[item.Name] = true
		}
	}
	return append(inherited, own...), nil
}
