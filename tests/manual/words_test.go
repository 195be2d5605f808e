package manual_test

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The released JSON key unjudged_keys does not match.
var houseWord = regexp.MustCompile(`(?i)\b(mend(s|ed|ing)?|(un)?judg(e|es|ed|ing))\b`)

func TestMessagesAndManualSayFixAndCompare(t *testing.T) {
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") || (strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go")) {
			if word := houseWord.FindString(read(t, path)); word != "" {
				t.Errorf("%s has %q; write a form of fix or compare", path, word)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
