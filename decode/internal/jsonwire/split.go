package jsonwire

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tailrace-cdc/tailrace/decode/internal/connect"
)

// Part is a member of an object or an element of an array. Its Value points into the JSON that it came from.
type Part struct {
	Name  string
	Value []byte
}

// Parts are the members of an object.
type Parts []Part

// Get returns a member's value, or nil.
func (p Parts) Get(name string) []byte {
	for _, part := range p {
		if part.Name == name {
			return part.Value
		}
	}
	return nil
}

// Trim removes JSON's white space from both ends.
func Trim(data []byte) []byte { return bytes.Trim(data, " \t\r\n") }

// Check says why data is not exactly one JSON value.
func Check(data []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), options...)
	if _, err := decoder.ReadValue(); errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	} else if err != nil {
		return describe(err, 0)
	}
	if len(Trim(data[decoder.InputOffset():])) > 0 {
		return errors.New("it is not valid JSON: more follows its value")
	}
	return nil
}

// Split takes apart an object, or the first elements of an array, that has passed [Check]. Any other value has no
// parts. It is for schemas that have not been seen before, and is not quick.
func Split(data []byte) (Parts, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), options...)
	open, err := decoder.ReadToken()
	if err != nil {
		return nil, describe(err, 0)
	}
	kind := open.Kind()
	if kind != '{' && kind != '[' {
		return nil, nil
	}
	var parts Parts
	for decoder.PeekKind() != kind+2 {
		var part Part
		if len(parts) == connect.MaxFields && kind == '[' {
			break
		}
		if len(parts) == connect.MaxFields {
			return nil, connect.ErrTooManyFields
		}
		if kind == '{' {
			name, err := decoder.ReadToken()
			if err != nil {
				return nil, describe(err, 0)
			}
			part.Name = name.String()
		}
		part.Value, err = decoder.ReadValue()
		if err != nil {
			return nil, describe(err, 0)
		}
		parts = append(parts, part)
	}
	return parts, nil
}
