package config

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
)

// nameKey marks the field that receives an entry's name, in a slice that is written as a map.
const nameKey = "*"

// key is one setting of a struct, or of a section inside it.
type key struct {
	name  string // dotted
	index []int
	tag   reflect.StructTag
}

func keysOf(t reflect.Type) []key {
	var keys []key
	for field := range t.Fields() {
		name := field.Tag.Get("key")
		switch {
		case name == nameKey || !field.IsExported():
		case isSection(field.Type):
			for _, k := range keysOf(field.Type) {
				keys = append(keys, key{name + "." + k.name, slices.Concat(field.Index, k.index), k.tag})
			}
		default:
			keys = append(keys, key{name, field.Index, field.Tag})
		}
	}
	return keys
}

func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[Secret]() &&
		!reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isNamedEntries(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && isSection(t.Elem()) && t.Elem().Field(0).Tag.Get("key") == nameKey
}

// namesUnder lists what may be written directly under a section, given as "kafka." or "" for the top.
func namesUnder(section string, keys []key) []string {
	var names []string
	for _, k := range keys {
		if rest, ok := strings.CutPrefix(k.name, section); ok {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

// overlay copies entry's non-zero fields into base. Named entries are appended, so that later ones can override earlier ones.
func overlay[T any](base *T, entry T) {
	for _, k := range keysOf(reflect.TypeFor[T]()) {
		to, from := reflect.ValueOf(base).Elem().FieldByIndex(k.index), reflect.ValueOf(entry).FieldByIndex(k.index)
		switch {
		case isNamedEntries(from.Type()):
			to.Set(reflect.AppendSlice(to, from))
		case !from.IsZero():
			to.Set(from)
		}
	}
}
