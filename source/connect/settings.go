package connect

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/tailrace-cdc/tailrace/source"
)

// Mode returns a setting that Debezium reads in any letter case, or its default.
func (s Settings) Mode(setting, otherwise string) string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(s[setting])), otherwise)
}

// Name returns a setting that names something, or its default. It returns "" if only Kafka Connect knows the value.
func (s Settings) Name(setting, otherwise string) string {
	if isPlaceholder(s[setting]) {
		return ""
	}
	return cmp.Or(strings.TrimSpace(s[setting]), otherwise)
}

// isPlaceholder reports whether a value comes from a config provider, as in ${file:PATH:KEY}. The REST API does not resolve it.
func isPlaceholder(value string) bool { return strings.Contains(value, "${") }

// Items returns the entries of a setting that is a list of names.
func (s Settings) Items(setting string) (items []string) {
	for item := range strings.SplitSeq(s[setting], ",") {
		if strings.TrimSpace(item) != "" {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}

// Lists reports whether a list of regular expressions matches a name. It is not known if the list cannot be compiled.
func (s Settings) Lists(setting, name string) (isListed, isKnown bool) {
	if strings.TrimSpace(s[setting]) == "" {
		return false, true
	}
	list, isCached := lists.Load(s[setting])
	if !isCached {
		list, _ = CompileList(s[setting]) // Java has more syntax, so it may be nil
		lists.Store(s[setting], list)
	}
	compiled := list.(*regexp.Regexp)
	if compiled == nil || isPlaceholder(s[setting]) {
		return false, false
	}
	return compiled.MatchString(name), true
}

// lists has each list compiled once, since it is tried on every table or column. A connector has few, and they rarely change.
var lists sync.Map

// Excluding returns the setting that keeps the connector from a table, or "" if none is known to.
func (s Settings) Excluding(table source.Name) string {
	// PostgreSQL's connector has lists of schemas, and MySQL's of databases.
	container := "database"
	if s.Kind() == source.PostgreSQL {
		container = "schema"
	}
	for _, level := range [][2]string{{container, table.Schema}, {"table", table.String()}} {
		include, exclude, name := level[0]+".include.list", level[0]+".exclude.list", level[1]
		if isListed, isKnown := s.Lists(include, name); s.Mode(include, "") != "" && isKnown && !isListed {
			return include
		}
		if isListed, _ := s.Lists(exclude, name); isListed {
			return exclude
		}
	}
	return ""
}

// Classes are Debezium's connectors.
var Classes = map[source.Kind]string{
	source.PostgreSQL: "io.debezium.connector.postgresql.PostgresConnector",
	source.MySQL:      "io.debezium.connector.mysql.MySqlConnector",
	source.MariaDB:    "io.debezium.connector.mariadb.MariaDbConnector",
}

// Kind returns the make of database that the connector is for, or "" for any other.
func (s Settings) Kind() source.Kind {
	for kind, class := range Classes {
		alias := class[strings.LastIndex(class, ".")+1:] // Kafka Connect also takes this, with or without "Connector"
		if name := s.Name("connector.class", ""); name == class || name == alias || name+"Connector" == alias {
			return kind
		}
	}
	return ""
}

// Publication returns the name of the publication that the connector reads, or "" if it reads none or that is not known.
func (s Settings) Publication() string {
	if s.Mode("plugin.name", "decoderbufs") != "pgoutput" {
		return ""
	}
	return s.Name("publication.name", "dbz_publication")
}

// CompileList compiles one of Debezium's lists of regular expressions, each of which must match a whole name in any letter case.
func CompileList(list string) (*regexp.Regexp, error) {
	patterns := listEntry.FindAllString(list, -1)
	for i, pattern := range patterns {
		patterns[i] = strings.ReplaceAll(strings.TrimSpace(pattern), `\,`, ",")
	}
	return regexp.Compile(`(?i)^(?:` + strings.Join(patterns, "|") + `)$`)
}

// listEntry ends at a comma that is neither escaped nor inside braces or brackets.
var listEntry = regexp.MustCompile(`(?:\\.|\{[^}]*\}|\[[^\]]*\]|[^,])+`)

// Pattern returns the entry of such a list that matches just one name.
func Pattern(name string) string { return strings.ReplaceAll(regexp.QuoteMeta(name), ",", `\x2c`) }
