package jsonwire

import "bytes"

// Scalar returns the member of a valid object that has no objects inside, such as an envelope's source. A string comes
// without its quotes, and with its escapes as they are. Unlike [Split], it is quick.
func Scalar(object []byte, name string) (text []byte, isNull bool) {
	for from := 1; from < len(object); {
		at := bytes.Index(object[from:], []byte(name))
		if at < 0 {
			break
		}
		start := from + at
		from = start + len(name)
		c := cursor{data: object, at: from}
		if object[start-1] != '"' || !c.takeText(`"`) || !c.take(':') {
			continue
		}
		switch c.peek() {
		case 'n':
			return nil, true
		case '"':
			return object[c.at+1 : max(endOfString(object, c.at+1)-1, c.at+1)], false
		}
		value := object[c.at:]
		return Trim(value[:max(bytes.IndexAny(value, ",}"), 0)]), false
	}
	return nil, false
}
