package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/knadh/koanf/maps"
	"github.com/knadh/koanf/providers/env/v2"
	"github.com/knadh/koanf/v2"

	"github.com/tailrace-cdc/tailrace/connector/exit"
)

const (
	envPrefix    = "TAILRACE_"
	envSeparator = "__"
	maxFileBytes = 1 << 20
)

// Load reads the file at path, overrides it with the TAILRACE_SECTION__KEY variables and applies the defaults. With an
// empty path it reads only the environment. Its error lists every mistake, one to a line, and matches [exit.ErrConfig].
func Load(path string) (*Config, error) { return loadWith(path, load) }

// LoadForSource is like [Load], for a config whose Kafka and target may not exist yet. It leaves out the target and the other
// servers' logins, and requires only source.url.
func LoadForSource(path string) (*Config, error) { return loadWith(path, loadForSource) }

func loadWith(path string, load func(string, []byte, []string, fs.FS) (*Config, error)) (*Config, error) {
	var text []byte
	if path != "" {
		var err error
		text, err = readFile(path)
		if err != nil {
			return nil, exit.Mark(fmt.Errorf("config %s: %w; name a readable YAML file with -c", path, err), exit.ErrConfig)
		}
	}
	c, err := load(path, text, os.Environ(), os.DirFS("/"))
	if err != nil {
		return nil, exit.Mark(err, exit.ErrConfig)
	}
	return c, nil
}

// gather returns what the file and the environment give for each key.
func (b *binder) gather(path string, text []byte, environ []string, keys []key) (settings, error) {
	document, err := parseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("config %s: %w", path, err)
	}
	layers := koanf.New(".")
	err = errors.Join(
		layers.Load(b.collect(document, keys, ""), nil),
		layers.Load(b.environment(environ, keys), nil),
	)
	if err != nil {
		return nil, fmt.Errorf("config %s: %w", path, err)
	}
	given := settings{}
	for name, leaf := range layers.All() {
		given[name] = leaf.(value)
	}
	return given, nil
}

func loadForSource(path string, text []byte, environ []string, _ fs.FS) (*Config, error) {
	var c Config
	b, keys := newBinder(environ), keysOf(reflect.TypeFor[Config]())
	given, err := b.gather(path, text, environ, keys)
	if err != nil {
		return nil, err
	}
	optional := []string{"kafka.brokers", "kafka.topics", "target.consistency", "tables", "unavailable_value_placeholder"}
	keys = slices.DeleteFunc(keys, func(k key) bool {
		return !strings.HasPrefix(k.name, "source.") && (!slices.Contains(optional, k.name) || given[k.name].absent())
	})
	b.bind(reflect.ValueOf(&c).Elem(), keys, given, "")
	b.require("source.url", c.Source.URL.IsSet(), "required; write one such as postgres://reader@primary/shop")
	c.Source.validate(&b.mistakes)
	return &c, b.err(path)
}

func load(path string, text []byte, environ []string, system fs.FS) (*Config, error) {
	var c Config
	b, keys := newBinder(environ), keysOf(reflect.TypeFor[Config]())
	given, err := b.gather(path, text, environ, keys)
	if err != nil {
		return nil, err
	}
	b.bind(reflect.ValueOf(&c).Elem(), keys, given, "")

	if c.Spill.Directory == "" {
		c.Spill.Directory = os.TempDir()
	}
	if given["memory"].absent() {
		c.Memory = defaultMemory(cgroupLimit(system))
	}
	if given["target.table"].absent() && c.Target.IsClickHouse() {
		c.Target.Table = "{table}"
	}
	c.validate(&b.mistakes)
	if err := b.err(path); err != nil {
		return nil, err
	}
	return &c, nil
}

// settings maps dotted keys to what was written for them. It is a koanf.Provider.
type settings map[string]value

func (s settings) Read() (map[string]any, error) {
	flat := make(map[string]any, len(s))
	for name, v := range s {
		flat[name] = v
	}
	return maps.Unflatten(flat, "."), nil
}

func (settings) ReadBytes() ([]byte, error) { return nil, errors.ErrUnsupported }

// environment provides the keys that variables override, and reports the variables that name no key.
func (b *binder) environment(environ []string, keys []key) koanf.Provider {
	var known []string
	for _, k := range keys {
		if strings.Contains(k.name, ".") {
			known = append(known, variableFor(k.name))
		}
	}
	return env.Provider(".", env.Opt{
		Prefix:      envPrefix,
		EnvironFunc: func() []string { return environ },
		TransformFunc: func(variable, text string) (string, any) {
			// Kubernetes sets TAILRACE_PORT and the like for a Service of that name.
			if !strings.Contains(variable, envSeparator) {
				return "", nil
			}
			if !slices.Contains(known, variable) {
				b.addAt("", variable, "unknown variable; the nearest known one is "+nearest(variable, known))
				return "", nil
			}
			name := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(variable, envPrefix), envSeparator, "."))
			return name, value{Kind: scalar, Text: text, Origin: variable}
		},
	})
}

func variableFor(key string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(key, ".", envSeparator))
}

// readFile reads a small file. Its errors leave the path for the caller to name.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("larger than the limit of %s", Size(maxFileBytes))
	}
	return text, nil
}
