package config

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// binder fills structs from values. It continues after a mistake, so that all mistakes are reported together. A prefix argument
// is the struct's path in messages, such as "" or "tables[2].".
type binder struct {
	mistakes
	variables map[string]string
}

func newBinder(environ []string) *binder {
	b := &binder{
		mistakes:  mistakes{origins: map[string]string{}, failed: map[string]bool{}},
		variables: map[string]string{},
	}
	for _, pair := range environ {
		name, text, _ := strings.Cut(pair, "=")
		b.variables[name] = text
	}
	return b
}

// collect flattens a mapping into the known keys, and reports the others.
func (b *binder) collect(v value, keys []key, prefix string) settings {
	found := settings{}
	var walk func(v value, section string)
	walk = func(v value, section string) {
		names := namesUnder(section, keys)
		for _, item := range b.items(v, strings.TrimSuffix(prefix+section, "."), strings.Join(names, ", ")) {
			name := section + item.Name
			switch {
			case !slices.Contains(names, item.Name):
				b.unknown(item, keys, prefix, section)
			case slices.ContainsFunc(keys, func(k key) bool { return k.name == name }):
				found[name] = item
			default:
				walk(item, name+".")
			}
		}
	}
	walk(v, "")
	return found
}

// items returns a mapping's items, and reports those that repeat a name.
func (b *binder) items(v value, path, expected string) []value {
	if v.Kind != mapping {
		if !v.absent() {
			b.addAt(v.Origin, path, "expected keys with values; write each as \"key: value\" on a line of its own, from: "+expected)
		}
		return nil
	}
	var items []value
	first := map[string]string{}
	for _, item := range v.Items {
		if origin, repeated := first[item.Name]; repeated {
			b.addAt(item.Origin, strings.Trim(path+"."+item.printableName(), "."), "already given on "+origin+"; keep one of the two")
			continue
		}
		first[item.Name] = item.Origin
		items = append(items, item)
	}
	return items
}

var plainName = regexp.MustCompile(`^[\w. -]{1,64}$`)

// printableName returns "" if the name may be part of a secret, as in {password:abc} or {password: abc,def}.
func (v value) printableName() string {
	if v.Flow && v.Kind == null || !plainName.MatchString(v.Name) {
		return ""
	}
	return v.Name
}

func (b *binder) unknown(item value, keys []key, prefix, section string) {
	if item.printableName() == "" {
		b.addAt(item.Origin, strings.TrimSuffix(prefix+section, "."),
			"an entry that is no key; put a space after each key's colon, and single quotes around a value that holds a comma")
		return
	}
	path := prefix + section + item.Name
	for _, k := range keys {
		if parent, name, nested := strings.Cut(k.name, "."); nested && (item.Name == name || item.Name == k.name) {
			b.addAt(item.Origin, path, fmt.Sprintf("unknown key; did you mean %s%s? Write %s: indented under %s:", prefix, k.name, name, parent))
			return
		}
	}
	if section != "" && slices.Contains(namesUnder("", keys), item.Name) && !strings.HasPrefix(section, item.Name+".") {
		b.addAt(item.Origin, path, fmt.Sprintf("unknown key; the nearest known one is %s, or indent it less to mean %s",
			prefix+section+nearest(item.Name, namesUnder(section, keys)), prefix+item.Name))
		return
	}
	b.addAt(item.Origin, path, "unknown key; the nearest known one is "+prefix+section+nearest(item.Name, namesUnder(section, keys)))
}

// bind sets each key of a struct from what was given for it, or else from its default.
func (b *binder) bind(to reflect.Value, keys []key, given settings, prefix string) {
	for _, k := range keys {
		field, path, v := to.FieldByIndex(k.index), prefix+k.name, given[k.name]
		b.origins[path] = v.Origin
		// YAML silently drops some values: it reads a password that starts with # as a comment, and the name null as no value.
		dropped := v.Origin != "" && field.Type() == reflect.TypeFor[Secret]() || v.Text != "" && field.Kind() == reflect.String
		text, hasDefault := k.tag.Lookup("default")
		switch {
		case v.absent() && dropped:
			b.add(path, "YAML reads this as no value; remove the key, or "+quoteHint)
		case !v.absent():
			b.set(field, v, k.tag, path)
		case hasDefault:
			b.set(field, value{Kind: scalar, Text: text}, k.tag, path)
		}
		if remedy, required := k.tag.Lookup("required"); required && field.IsZero() {
			b.add(path, "required; "+remedy)
		}
	}
}

func (b *binder) set(to reflect.Value, v value, tag reflect.StructTag, path string) {
	b.origins[path] = v.Origin
	t := to.Type()
	switch {
	case v.Marked:
		b.add(path, "starts with ! or &, which YAML takes for a tag or an anchor; "+quoteHint)
	case t.Kind() == reflect.Pointer:
		to.Set(reflect.New(t.Elem()))
		b.set(to.Elem(), v, tag, path)
	case isSection(t):
		keys := keysOf(t)
		b.bind(to, keys, b.collect(v, keys, path+"."), path+".")
	case isNamedEntries(t):
		for _, item := range b.items(v, path, "names or globs") {
			entry := grow(to)
			entry.Field(0).SetString(item.Name)
			b.set(entry, item, "", path+"."+item.Name)
			b.require(path+"."+item.Name, !item.absent(), "has no settings; give some, such as {drop: true}")
		}
	case t.Kind() == reflect.Slice:
		b.setList(to, v, tag, path)
	case v.Kind != scalar:
		b.add(path, "expected a single value; if it starts with { or [, or holds a colon, "+quoteHint)
	default:
		if err := b.setScalar(to, v.Text, tag); err != nil {
			b.add(path, err.Error())
		}
	}
}

func (b *binder) setList(to reflect.Value, v value, tag reflect.StructTag, path string) {
	switch {
	case v.Kind == list:
		for i, item := range v.Items {
			b.set(grow(to), item, tag, fmt.Sprintf("%s[%d]", path, i))
		}
	case v.Kind == scalar && to.Type().Elem().Kind() == reflect.String:
		text, err := expand(v.Text, b.variables, false)
		if err != nil {
			b.add(path, err.Error())
		}
		for item := range strings.SplitSeq(text, ",") {
			item = strings.TrimSpace(item)
			if item != "" {
				b.origins[fmt.Sprintf("%s[%d]", path, to.Len())] = v.Origin
				grow(to).SetString(item)
			}
		}
	default:
		b.add(path, `expected a list; start each entry with "- "`)
	}
}

// grow appends a zero element to a slice and returns it.
func grow(slice reflect.Value) reflect.Value {
	slice.Set(reflect.Append(slice, reflect.Zero(slice.Type().Elem())))
	return slice.Index(slice.Len() - 1)
}

func (b *binder) setScalar(to reflect.Value, written string, tag reflect.StructTag) error {
	if secret, ok := to.Addr().Interface().(*Secret); ok {
		return secret.set(written, b.variables)
	}
	text, err := expand(written, b.variables, false)
	if err != nil {
		return err
	}
	if fallback := tag.Get("default"); text == "" && fallback != "" {
		return fmt.Errorf("is empty; give a value, or remove it for the default, %s", fallback)
	}
	if words := strings.Fields(tag.Get("oneof")); len(words) > 0 {
		text = strings.ToLower(strings.TrimSpace(text))
		if !slices.Contains(words, text) {
			return fmt.Errorf("unknown value; write one of: %s", strings.Join(words, ", "))
		}
	}
	if to.Kind() == reflect.String {
		to.SetString(text)
		return nil
	}
	return parseInto(to, strings.TrimSpace(text))
}

func parseInto(to reflect.Value, text string) (err error) {
	switch p := to.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return p.UnmarshalText([]byte(text))
	case *time.Duration:
		*p, err = time.ParseDuration(strings.ToLower(text))
		if err != nil {
			return errors.New("not a duration; write a number and a unit, such as 500ms, 45s or 2m")
		}
	case *int:
		*p, err = strconv.Atoi(text)
		if err != nil {
			return errors.New("not a whole number; write digits only, such as 4")
		}
	case *bool:
		word := strings.ToLower(text)
		*p = slices.Contains([]string{"true", "yes", "on", "1"}, word)
		if !*p && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return errors.New("unknown value; write true or false")
		}
	default:
		return fmt.Errorf("internal fault: no way to read a %s", to.Type())
	}
	return nil
}
