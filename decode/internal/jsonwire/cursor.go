package jsonwire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// cursor steps through JSON. It reads punctuation and simple values itself, because they are most of a row and the
// tokenizer is much slower at them. Every other value goes to the tokenizer.
type cursor struct {
	data []byte
	at   int

	decoder jsontext.Decoder
	input   bytes.Buffer
}

// reset moves to the start of data, and lets go of all earlier data.
func (c *cursor) reset(data []byte) {
	c.data, c.at = data, 0
	if c.input.Cap() > 0 {
		c.input = bytes.Buffer{}
		c.decoder.Reset(&c.input)
	}
}

// peek passes over white space, and returns the next byte or 0.
func (c *cursor) peek() byte {
	for ; c.at < len(c.data); c.at++ {
		if next := c.data[c.at]; next > ' ' || (next != ' ' && next != '\n' && next != '\r' && next != '\t') {
			return next
		}
	}
	return 0
}

func (c *cursor) take(char byte) bool {
	if c.peek() != char {
		return false
	}
	c.at++
	return true
}

func (c *cursor) expect(char byte) error {
	if !c.take(char) {
		return syntaxError(c.at)
	}
	return nil
}

// more takes what follows an opening bracket or a value, and reports whether another member or element comes.
func (c *cursor) more(closing byte, first bool) (bool, error) {
	switch {
	case c.take(closing):
		return false, nil
	case first:
		return true, nil
	}
	return true, c.expect(',')
}

// takeText consumes text if the input continues with exactly that. Empty text never matches.
func (c *cursor) takeText(text string) bool {
	end := c.at + len(text)
	if text == "" || end > len(c.data) || string(c.data[c.at:end]) != text {
		return false
	}
	c.at = end
	return true
}

// value takes a whole valid value.
func (c *cursor) value() ([]byte, error) {
	c.peek()
	rest := c.data[c.at:]
	size := plainSize(rest)
	if size == 0 {
		c.input = *bytes.NewBuffer(rest)
		c.decoder.Reset(&c.input, options...)
		raw, err := c.decoder.ReadValue()
		if err != nil {
			return nil, describe(err, c.at)
		}
		size = len(raw)
	}
	c.at += size
	return rest[:size:size], nil
}

// describe rewords the tokenizer's errors, which would quote a row's values. start is where its input began.
func describe(err error, start int) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return syntaxError(start + int(syntax.ByteOffset))
	}
	return syntaxError(start)
}

func syntaxError(at int) error {
	return fmt.Errorf("it is not valid JSON: it breaks off, is malformed or is nested too deep near byte %d of its payload", at)
}
