package kafka

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

func compressLZ4(t testing.TB, records []byte, options ...lz4.Option) []byte {
	var frame bytes.Buffer
	writer := lz4.NewWriter(&frame)
	if err := writer.Apply(options...); err != nil {
		t.Fatal(err)
	}
	if _, err := writer.Write(records); err != nil || writer.Close() != nil {
		t.Fatal("cannot pack:", err)
	}
	return frame.Bytes()
}

var asJavaFrames = []lz4.Option{lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)}

func TestLZ4OfEveryFraming(t *testing.T) {
	noise := make([]byte, 200<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	text := bytes.Repeat([]byte(`{"schema":"the same","payload":1}`), 9000)
	for name, c := range map[string]struct {
		options []lz4.Option
		quick   bool
	}{
		"Go's":            {nil, true},
		"Java's":          {asJavaFrames, true},
		"with block sums": {[]lz4.Option{lz4.BlockChecksumOption(true)}, false},
	} {
		for _, records := range [][]byte{text[:1], text, noise, slices.Concat(text, noise[:300], make([]byte, 270), noise, text)} {
			frame := compressLZ4(t, records, c.options...)
			got, err := decompressExactly(frame, kgo.CodecLz4)
			if err != nil || !bytes.Equal(got, records) || (decompressLZ4(frame) != nil) != c.quick {
				t.Errorf("%s: %d bytes come back as %d, or not the expected way: %v", name, len(records), len(got), err)
			}
			pooledBuffers{}.PutDecompressBytes(got)
			if _, err := decompressExactly(frame[:len(frame)/2+4], kgo.CodecLz4); err == nil && len(records) > 1 {
				t.Errorf("%s: half of a frame is taken", name)
			}
		}
	}
}

// Only the stream reader verifies checksums, so a frame that it refuses is not compared.
func FuzzDecompressLZ4(f *testing.F) {
	f.Add(compressLZ4(f, bytes.Repeat([]byte("literals of more than fifteen bytes, "), 20), asJavaFrames...))
	f.Add(compressLZ4(f, []byte("short")))
	f.Fuzz(func(t *testing.T, frame []byte) {
		got := decompressLZ4(frame)
		if want, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame))); got != nil && err == nil && !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestBuffersFitTheirBatches(t *testing.T) {
	for size := 1; size < 2*usualBatchBytes; size += 1 + size/50 {
		buffer := newBatchBuffer(size)
		if len(buffer) != size || cap(buffer) > size+size/4 {
			t.Fatalf("a buffer for %d bytes has %d, and room for %d", size, len(buffer), cap(buffer))
		}
		pooledBuffers{}.PutDecompressBytes(buffer)
	}
}

// BenchmarkLZ4 decompresses 1 MiB of JSON events with inline schemas. Java's producer writes frames without a checksum,
// and franz-go's with one.
func BenchmarkLZ4(b *testing.B) {
	var records []byte
	table := events.OrdersTable("shop.public.orders")
	for id := int64(0); len(records) < 1<<20; id++ {
		record := table.Create(events.RandomOrder(1, id).Row())
		records = append(append(records, record.Key...), record.Value...)
	}
	// The library does not know a batch's size beforehand. So to use fetch_buffers.go, it must copy from a scratch buffer.
	intoScratch := kgo.DefaultDecompressor(make(scratchBuffer, usualBatchBytes))
	libraryPooled := func(frame []byte, codec kgo.CompressionCodecType) ([]byte, error) {
		scratch, err := intoScratch.Decompress(frame, codec)
		return append(newBatchBuffer(len(scratch))[:0], scratch...), err
	}
	for producer, options := range map[string][]lz4.Option{"java": asJavaFrames, "go": nil} {
		frame := compressLZ4(b, records, options...)
		measure := func(name string, decompress func([]byte, kgo.CompressionCodecType) ([]byte, error), recycle func([]byte)) {
			b.Run(producer+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				b.SetBytes(int64(len(records)))
				for b.Loop() {
					got, err := decompress(frame, kgo.CodecLz4)
					if err != nil || len(got) != len(records) {
						b.Fatal(len(got), err)
					}
					recycle(got)
				}
			})
		}
		measure("library", usualDecompressor().Decompress, func([]byte) {})
		measure("library-pooled", libraryPooled, pooledBuffers{}.PutDecompressBytes)
		measure("tailrace-pooled", decompressExactly, pooledBuffers{}.PutDecompressBytes)
	}
}

type scratchBuffer []byte

func (s scratchBuffer) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return s }

func (scratchBuffer) PutDecompressBytes([]byte) {}
