package config

import "testing"

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "-1": -1, "4096": 4096, "010": 10, "7B": 7, "1kB": 1000, "256MiB": 256 << 20, "256 mib": 256 << 20,
		"512Mi": 512 << 20, "1GB": 1e9, "2G": 2e9, "1.5GiB": 3 << 29, "010Ki": 10 << 10, "1TiB": 1 << 40,
	} {
		var got Size
		equal(t, got.UnmarshalText([]byte(text)), nil)
		equal(t, got, want)
	}
	for _, text := range []string{"", "MiB", "-2", "-1MiB", "1.5", "1,5GB", "1e3", "0x10", "1iB", "1XB", "9223372036854775808", "8388608TiB"} {
		errorHolds(t, new(Size).UnmarshalText([]byte(text)), "such as")
	}
}

func FuzzSize(f *testing.F) {
	f.Add("1.5GiB")
	f.Add("-1")
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Size
		if size.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(size.String())); err != nil || again != size || size < -1 {
			t.Errorf("%q reads as %d, which prints as %s and reads back as %d, %v", text, size, size, again, err)
		}
	})
}
