package kafka

import (
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Batches are unpacked into buffers that come back once every record of theirs has been recycled. A record that is
// never recycled only leaves its buffer to the garbage collector.

// sparePools has a pool for each capacity, of which there are four to a doubling.
var sparePools = func() map[int]*sync.Pool {
	pools := map[int]*sync.Pool{}
	for size := capacityFor(smallestSpareBytes); size <= usualBatchBytes; size = capacityFor(size + 1) {
		pools[size] = new(sync.Pool)
	}
	return pools
}()

const smallestSpareBytes = 32 << 10

// capacityFor returns one less than a round number, so the buffers that other codecs have made are not taken for ours.
func capacityFor(size int) int { return size | (1<<max(bits.Len(uint(size))-3, 0) - 1) }

func newBatchBuffer(size int) []byte {
	pool := sparePools[capacityFor(size)]
	if pool == nil {
		return make([]byte, size)
	}
	if spare, ok := pool.Get().(*[]byte); ok {
		return (*spare)[:size]
	}
	return make([]byte, size, capacityFor(size))
}

// spareBuffers is how a client gives buffers back. It asks for none, since it has our decompressor.
type spareBuffers struct{}

func (spareBuffers) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return nil }

func (spareBuffers) PutDecompressBytes(buffer []byte) {
	if pool := sparePools[cap(buffer)]; pool != nil {
		pool.Put(&buffer)
	}
}
