package jsonwire

import "bytes"

// Scalar returns the member of a valid object that has no objects inside, such as an envelope's source. A string comes
// without its quotes, and with its escapes as they are. The hint is the offset at which the name was last found: it is
// tried first, and updated.
func Scalar(object []byte, name string, hint *int) (text []byte, isNull bool) {
	value := valueAfter(object, name, *hint)
	for from := 1; value == nil; from = *hint + 1 {
		at := bytes.Index(object[from:], []byte(name))
		if at < 0 {
			return nil, false
		}
		*hint = from + at
		value = valueAfter(object, name, *hint)
	}
	switch value[0] {
	case 'n':
		return nil, true
	case '"':
		return value[1:max(endOfString(value, 1)-1, 1)], false
	}
	return Trim(value[:max(bytes.IndexAny(value, ",}"), 0)]), false
}

// valueAfter returns the rest of an object from a member's value on, or nil if its name does not start there.
func valueAfter(object []byte, name string, start int) []byte {
	end := start + len(name)
	if start < 1 || end+2 >= len(object) || object[start-1] != '"' || object[end] != '"' || string(object[start:end]) != name {
		return nil
	}
	if object[end+1] == ':' && object[end+2] > ' ' {
		return object[end+2:]
	}
	value, isName := bytes.CutPrefix(Trim(object[end+1:]), []byte(":"))
	if !isName {
		return nil
	}
	return Trim(value)
}
