package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// template is one of the user's statements, cut at its parameters: there is one more text than there are names.
type template struct {
	verb         string // its first word, in upper case
	texts, names []string
}

const word = `[A-Za-z_\x{80}-\x{10FFFF}][\w\x{80}-\x{10FFFF}]*`

var (
	// token matches what must not be looked into, or else one character. Comments that nest and dollar quotes only start here.
	token = regexp.MustCompile(`^(?s:--[^\r\n]*|/\*|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"(?:[^"]|"")*"|\$(?:` + word + `)?\$|\$\d+|::|` +
		`:"(?:[^"]|"")+"|:` + word + `|` + word + `(?:\$[\w$]*)?|.)`)
	commentMark = regexp.MustCompile(`/\*|\*/`)
	// After an operand, a colon is that of an array's slice.
	operandEnd = regexp.MustCompile(`[\w)\]"]$`)
	// verbs leave out what could end the position's transaction, or outlive it.
	verbs = []string{"INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "SELECT", "CALL"}
)

// parseTemplates splits SQL at its semicolons, and finds the parameters: :name and :"Any Name".
func parseTemplates(sql string) (templates []template, err error) {
	current, previous := template{texts: []string{""}}, ""
	for rest := sql + "\n;"; rest != ""; rest = rest[len(previous):] {
		next, err := nextToken(rest)
		if err != nil {
			return nil, err
		}
		switch {
		case next == ";" && current.verb == "":
		case next == ";" && !slices.Contains(verbs, current.verb):
			return nil, fmt.Errorf("a statement starts with %s, and must start with one of %s", current.verb, strings.Join(verbs, ", "))
		case next == ";":
			templates, current = append(templates, current), template{texts: []string{""}}
		case len(next) > 1 && next[0] == '$' && !strings.HasSuffix(next, "$"):
			return nil, fmt.Errorf("the parameter %s has a number, and needs a column's name, as in :id", next)
		case len(next) > 1 && next[0] == ':' && next != "::" && !operandEnd.MatchString(previous):
			name := next[1:]
			if name[0] == '"' {
				name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
			}
			current.texts, current.names = append(current.texts, ""), append(current.names, name)
		default:
			current.texts[len(current.names)] += next
			if current.verb == "" && strings.Trim(next, "( \t\r\n") != "" && !strings.HasPrefix(next, "--") && !strings.HasPrefix(next, "/*") {
				current.verb = strings.ToUpper(next)
			}
		}
		previous = next
	}
	return templates, nil
}

func nextToken(sql string) (string, error) {
	next := token.FindString(sql)
	switch {
	case next == "/*":
		depth := 0
		for _, at := range commentMark.FindAllStringIndex(sql, -1) {
			if sql[at[0]] == '/' {
				depth++
				continue
			}
			depth--
			if depth == 0 {
				return sql[:at[1]], nil
			}
		}
	case len(next) > 1 && next[0] == '$' && strings.HasSuffix(next, "$"):
		if length := strings.Index(sql[len(next):], next); length >= 0 {
			return sql[:length+2*len(next)], nil
		}
	case next != "'" && next != `"`:
		return next, nil
	}
	return "", errors.New("a quote or a comment is not closed")
}
