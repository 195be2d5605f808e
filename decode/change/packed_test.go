package change

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestEscapedTextIsCutBetweenCharacters(t *testing.T) {
	for _, unit := range []string{`\\`, `\\ud83d`, `\"`, `\u00e9`, `\ud83d\ude00`, `\uDBFF\uDFFF`, `\ud7ff`, "😀", `é\n`} {
		for shift := range len(unit) {
			text := strings.Repeat("x", shift) + strings.Repeat(unit, LargeBytes/len(unit)+1)
			var want string
			if err := json.Unmarshal([]byte(`"`+text+`"`), &want); err != nil {
				t.Fatal(err)
			}
			var cell Cell
			if !cell.Pack(Escaped, []byte(text)) || cell.Size() != len(want) {
				t.Fatalf("%s after %d bytes is not packed, or its size is %d and not %d", unit, shift, cell.Size(), len(want))
			}
			cell.Unpack()
			if string(cell.Bytes) != want {
				t.Errorf("%s after %d bytes unpacks to other text", unit, shift)
			}
		}
	}
}

func TestBase64OfEveryLength(t *testing.T) {
	for extra := range 3 {
		want := bytes.Repeat([]byte{0, 1, 0xfe, 0xff, 7}, LargeBytes)[:3*LargeBytes+extra]
		var cell Cell
		packed := cell.Pack(Base64, base64.StdEncoding.AppendEncode(nil, want))
		cell.Unpack()
		if !packed || !bytes.Equal(cell.Bytes, want) {
			t.Errorf("%d bytes do not come back", len(want))
		}
	}
}

func TestPackLeavesDoubtfulValuesAlone(t *testing.T) {
	filler := strings.Repeat("A", LargeBytes)
	for name, c := range map[string]struct {
		packing Packing
		text    string
	}{
		"small":             {Base64, "AAAA"},
		"padded in between": {Base64, filler[:pieceBytes-2] + "==" + filler},
		"cut off":           {Base64, filler + "A"},
		"NUL":               {Escaped, filler + `\u0000`},
		"escape for a NUL":  {Escaped, filler + `\\u0000`},
		"half a pair":       {Escaped, filler[:pieceBytes-1] + `\ud83d` + filler},
		"no UTF-8":          {Escaped, strings.Repeat("\x80", LargeBytes) + `\n`},
	} {
		if cell := new(Cell); cell.Pack(c.packing, []byte(c.text)) || cell.Bytes != nil {
			t.Errorf("%s: it is packed", name)
		}
	}
}

// FuzzPack lays its input across the end of a piece, and holds a packed value equal to one that is decoded whole.
func FuzzPack(f *testing.F) {
	for _, seed := range []string{`\ud83d\ude00`, `\\\"`, "é😀", `\u00`, `\`, "\xf0\x9f", "QQ==", "QUJD\r\n"} {
		f.Add([]byte(seed), uint8(3), false)
		f.Add([]byte(seed), uint8(4), true)
	}
	filler := bytes.Repeat([]byte("A"), LargeBytes+pieceBytes)
	f.Fuzz(func(t *testing.T, middle []byte, overlap uint8, atEnd bool) {
		text := slices.Concat(filler[int(overlap):], middle)
		if !atEnd {
			text = append(text, filler[:pieceBytes]...)
		}
		fromBase64, base64Err := base64.StdEncoding.AppendDecode(nil, text)
		fromJSON, jsonErr := jsontext.AppendUnquote(nil, slices.Concat([]byte(`"`), text, []byte(`"`)))
		for packing, whole := range map[Packing]struct {
			value []byte
			err   error
		}{Base64: {fromBase64, base64Err}, Escaped: {fromJSON, jsonErr}} {
			var cell Cell
			if !cell.Pack(packing, text) {
				continue
			}
			size := cell.Size()
			cell.Unpack()
			if whole.err != nil || size != len(whole.value) || !bytes.Equal(cell.Bytes, whole.value) {
				t.Errorf("packing %d gives another value than decoding it whole, whose error is %v", packing, whole.err)
			}
		}
	})
}
