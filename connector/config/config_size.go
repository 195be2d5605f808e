package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

// Size is a number of bytes. It is written as 256MiB, 512Mi, 1GB, 1.5G, 4096 or -1.
type Size int64

var sizeSyntax = regexp.MustCompile(`^(?:(\d{1,20}) ?b?|(\d{1,20}(?:\.\d{1,20})?) ?([kmgt])(i?)b?)$`)

// UnmarshalText reads a size in any letter case. K, M, G and T are powers of 1000, or with an i, of 1024.
func (s *Size) UnmarshalText(text []byte) error {
	if string(text) == "-1" {
		*s = -1
		return nil
	}
	match := sizeSyntax.FindStringSubmatch(strings.ToLower(string(text)))
	if match == nil {
		return errors.New("not a size; write a number and a unit, such as 256MiB or 1GB")
	}
	number, prefix, binary := match[1]+match[2], match[3], match[4] != ""
	amount, _ := new(big.Rat).SetString(number)
	base := big.NewRat(1000, 1)
	if binary {
		base = big.NewRat(1024, 1)
	}
	for range strings.IndexAny("kmgt", prefix) + 1 {
		amount.Mul(amount, base)
	}
	bytes := new(big.Int).Quo(amount.Num(), amount.Denom())
	if !bytes.IsInt64() {
		return errors.New("too large a size; write one such as 8GiB")
	}
	*s = Size(bytes.Int64())
	return nil
}

// String writes the size in the largest binary unit that holds it exactly.
func (s Size) String() string {
	amount, unit := int64(s), ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if amount <= 0 || amount%1024 != 0 {
			break
		}
		amount, unit = amount/1024, larger
	}
	return fmt.Sprint(amount, unit)
}
