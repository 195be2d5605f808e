package config

import (
	"fmt"
	"slices"
	"strings"
)

const maxMistakesShown = 100

// mistakes collects what is wrong with a config, each item as "key (origin): cause; remedy".
type mistakes struct {
	list    []string
	origins map[string]string // where each key was written
	failed  map[string]bool
}

// add records only a key's first mistake, since later ones are usually caused by it.
func (r *mistakes) add(key, problem string) {
	if !r.failed[key] {
		r.addAt(r.origins[key], key, problem)
	}
	r.failed[key] = true
}

// given reports whether a key was written, even with no value.
func (r *mistakes) given(key string) bool { return r.origins[key] != "" }

func (r *mistakes) check(key string, err error) {
	if err != nil {
		r.add(key, err.Error())
	}
}

func (r *mistakes) require(key string, ok bool, problem string) {
	if !ok {
		r.add(key, problem)
	}
}

func (r *mistakes) addAt(origin, key, problem string) {
	place := key + origin
	if key != "" && origin != "" {
		place = fmt.Sprintf("%s (%s)", key, origin)
	}
	r.list = append(r.list, place+": "+problem)
}

func (r *mistakes) err(path string) error {
	title := strings.TrimSpace("config " + path)
	switch count := len(r.list); count {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s: %s", title, r.list[0])
	default:
		shown := r.list[:min(count, maxMistakesShown)]
		if len(shown) < count {
			shown = append(shown, fmt.Sprintf("and %d more", count-len(shown)))
		}
		return fmt.Errorf("%s has %d mistakes:\n  %s", title, count, strings.Join(shown, "\n  "))
	}
}

// nearest returns the known name that takes the fewest edits to reach from name.
func nearest(name string, known []string) string {
	return slices.MinFunc(known, func(a, b string) int { return distance(name, a) - distance(name, b) })
}

// distance counts the insertions and deletions that turn a into b, whatever their letter case. Without
// substitutions, an abbreviation stays nearer to its word than to an unrelated word of its own length.
func distance(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			longest := max(common[j], common[j+1])
			if a[i] == b[j] {
				longest = diagonal + 1
			}
			diagonal, common[j+1] = common[j+1], longest
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
