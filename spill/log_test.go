package spill

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"pgregory.net/rapid"
)

func pattern(from, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte((from + i) % 251)
	}
	return data
}

func TestLogReadsBackWhatWasAppended(t *testing.T) {
	directory := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.Int64Range(0, 8*blockBytes).Draw(t, "limit")
		store := NewStore(directory, limit)
		log := store.NewLog()
		reader := log.NewReader()
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				log.Append(pattern(int(log.Size()), rapid.IntRange(0, 3*blockBytes).Draw(t, "size")))
			},
			"spill": func(t *rapid.T) {
				if err := log.Spill(); (err == nil) != (log.Size() <= limit) || (err != nil && !errors.Is(err, ErrFull)) {
					t.Fatalf("spilling %d bytes under a limit of %d: %v", log.Size(), limit, err)
				} else if err == nil && (log.MemoryBytes() != 0 || store.UsedBytes() != log.Size()) {
					t.Fatalf("%d bytes are in memory and %d of %d on disk", log.MemoryBytes(), store.UsedBytes(), log.Size())
				}
			},
			"read": func(t *rapid.T) {
				offset := rapid.IntRange(0, int(log.Size())).Draw(t, "offset")
				size := rapid.IntRange(0, int(log.Size())-offset).Draw(t, "size")
				if got, err := reader.Range(int64(offset), size); err != nil || !bytes.Equal(got, pattern(offset, size)) {
					t.Fatalf("wrong bytes, or %v", err)
				}
			},
		})
		if files, _ := os.ReadDir(directory); len(files) > 0 || store.UsedBytes() > limit {
			t.Fatalf("%d files are visible, and %d bytes of %d are used", len(files), store.UsedBytes(), limit)
		}
		log.Close()
		if store.UsedBytes() != 0 {
			t.Fatalf("%d bytes are still counted", store.UsedBytes())
		}
	})
}

func TestDamageIsNoticed(t *testing.T) {
	for name, damage := range map[string]func(*os.File) error{
		"changed byte": func(file *os.File) error {
			_, err := file.WriteAt([]byte{255}, blockBytes+5)
			return err
		},
		"cut file": func(file *os.File) error { return file.Truncate(blockBytes + 5) },
	} {
		t.Run(name, func(t *testing.T) {
			log := NewStore(t.TempDir(), 1<<20).NewLog()
			defer log.Close()
			log.Append(pattern(0, 2*blockBytes))
			if err := log.Spill(); err != nil {
				t.Fatal(err)
			}
			if err := damage(log.file); err != nil {
				t.Fatal(err)
			}
			reader := log.NewReader()
			for range 2 { // a block that failed must not be served from the reader's buffer
				if _, err := reader.Range(blockBytes-1, 10); !errors.Is(err, ErrUnreadable) {
					t.Errorf("got %v, want ErrUnreadable", err)
				}
			}
		})
	}
}
