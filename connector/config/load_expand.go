package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const escapeHint = "write $${ for a literal ${"

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// expand replaces ${NAME} and ${file:PATH} in text, and $${ with ${. Replacements are not expanded again. A password can
// contain "${" by chance, so an error about a secret quotes only what is clearly a reference.
func expand(text string, variables map[string]string, secret bool) (string, error) {
	var out strings.Builder
	for rest := text; ; {
		before, after, found := strings.Cut(rest, "${")
		if !found {
			return out.String() + rest, nil
		}
		if literal, escaped := strings.CutSuffix(before, "$"); escaped {
			out.WriteString(literal + "${")
			rest = after
			continue
		}
		reference, after, closed := strings.Cut(after, "}")
		if !closed {
			return "", errors.New("a ${ is not closed; add the }, or " + escapeHint)
		}
		quotable := !secret || text == "${"+reference+"}" || reference == strings.ToUpper(reference)
		replacement, err := resolve(reference, variables, quotable)
		if err != nil {
			return "", err
		}
		out.WriteString(before + replacement)
		if out.Len() > maxFileBytes {
			return "", fmt.Errorf("expands to more than %s; check what it refers to", Size(maxFileBytes))
		}
		rest = after
	}
}

func resolve(reference string, variables map[string]string, quotable bool) (string, error) {
	if path, isFile := strings.CutPrefix(reference, "file:"); isFile {
		content, err := readFile(path)
		if err != nil {
			return "", fmt.Errorf("cannot read the file %q: %w; check its path and permissions", path, err)
		}
		// Editors add a byte order mark and a last line ending that are no part of the value.
		return strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n"), nil
	}
	if !variableName.MatchString(reference) {
		return "", errors.New("a ${...} holds neither a variable's name nor file:PATH; correct it, or " + escapeHint)
	}
	text, set := variables[reference]
	switch {
	case set:
		return text, nil
	case quotable:
		return "", fmt.Errorf("the environment variable %s is not set; set it, or %s", reference, escapeHint)
	default:
		return "", errors.New("a ${...} names an environment variable that is not set; set it, or " + escapeHint)
	}
}
