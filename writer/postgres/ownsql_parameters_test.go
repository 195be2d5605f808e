package postgres

import (
	"slices"
	"strings"
	"testing"
)

var parameterCases = map[string][]string{
	`SELECT :a, :"b ""c""", :größe::text`:             {"a", `b "c"`, "größe"},
	`SELECT ':no', E'\':no', "x:no", 'it''s :no', :a`: {"a"},
	`SELECT $$ :no; $$, $q$ $$ :no $q$, a$1, :a`:      {"a"},
	"SELECT /* :no /* ; */ :no */ :a -- :no":          {"a"},
	`SELECT v[low:high], f(x => :a), f(x := :b)`:      {"a", "b"},
	`(SELECT :a);; -- done`:                           {"a"},
}

func TestParametersAreFound(t *testing.T) {
	for sql, want := range parameterCases {
		if got, err := parseTemplates(sql); err != nil || len(got) != 1 || !slices.Equal(got[0].names, want) {
			t.Errorf("%s gives %q and %v, want one statement with %q", sql, got, err, want)
		}
	}
}

func FuzzParseTemplates(f *testing.F) {
	for sql := range parameterCases {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		templates, _ := parseTemplates(sql)
		for _, template := range templates {
			for _, text := range template.texts {
				if !strings.Contains(sql+"\n", text) {
					t.Errorf("%q is no part of %q", text, sql)
				}
			}
		}
	})
}
