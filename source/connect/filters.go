package connect

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-cdc/tailrace/source"
)

// Filter is a setting under which events show less than the source's table has, or show something else.
type Filter struct {
	Setting string
	// Columns are those that it leaves out, masks or cuts short. They are nil for a setting that can do anything to a row.
	Columns []string
	// OnlyFlattens marks transforms that do nothing but take the row out of its envelope.
	OnlyFlattens bool
}

var (
	columnSetting = regexp.MustCompile(`^column\.(exclude\.list|mask\.|truncate\.)`)
	rowSettings   = []string{"converters", "snapshot.select.statement.overrides"}
)

// Filters returns the settings that keep some of a table from its events.
func (s Settings) Filters(table *source.Table) (filters []Filter) {
	for _, setting := range slices.Sorted(maps.Keys(s)) {
		value := strings.TrimSpace(s[setting])
		switch {
		case value == "":
		case setting == "transforms":
			filters = append(filters, Filter{Setting: setting, OnlyFlattens: s.onlyFlattens()})
		case slices.Contains(rowSettings, setting), setting == "skipped.operations" && strings.ContainsAny(value, "cud"):
			filters = append(filters, Filter{Setting: setting})
		case setting == "column.include.list" || columnSetting.MatchString(setting):
			if filter, applies := columnFilter(setting, value, table); applies {
				filters = append(filters, filter)
			}
		}
	}
	return filters
}

func (s Settings) onlyFlattens() bool {
	for name := range strings.SplitSeq(s["transforms"], ",") {
		if s["transforms."+strings.TrimSpace(name)+".type"] != "io.debezium.transforms.ExtractNewRecordState" {
			return false
		}
	}
	return true
}

func columnFilter(setting, list string, table *source.Table) (filter Filter, applies bool) {
	filter.Setting = setting
	listed, err := CompileList(list)
	if err != nil { // Java has more syntax, so the setting may be about any column
		return filter, true
	}
	for _, column := range table.Columns {
		if listed.MatchString(table.Name.String()+"."+column.Name) != (setting == "column.include.list") {
			filter.Columns = append(filter.Columns, column.Name)
		}
	}
	return filter, filter.Columns != nil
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
