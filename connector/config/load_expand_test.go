package config

import (
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	variables := map[string]string{"A": "1", "EMPTY": "", "NESTED": "${A}"}
	for text, want := range map[string]string{
		"${A}-${A}${EMPTY}": "1-1",
		"$A $$ $ { }":       "$A $$ $ { }",
		"$${A} ${A}":        "${A} 1",
		"$${":               "${",
		"${NESTED}":         "${A}",
		"<${file:" + writeFile(t, "a\nb\n") + "}>": "<a\nb>",
	} {
		got, err := expand(text, variables, false)
		equal(t, err, nil)
		equal(t, got, want)
	}
	for text, want := range map[string]string{
		"${A":     "not closed",
		"${}":     "neither",
		"${A:-1}": "neither",
		"${B}":    "B is not set",
		strings.Repeat("${file:"+writeFile(t, strings.Repeat("x", maxFileBytes))+"}", 2): "expands to more than 1MiB",
	} {
		_, err := expand(text, variables, false)
		errorHolds(t, err, want)
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("a${A}$${B}$$${")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := expand(strings.ReplaceAll(text, "${", "$${"), nil, false)
		if err != nil || got != text {
			t.Errorf("%q, escaped, expands to %q, %v", text, got, err)
		}
	})
}
