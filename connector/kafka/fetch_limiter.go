package kafka

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// errFetchFull makes the client keep the batches before this one, and fetch the rest again. It is retriable, or the
// client would report it for a partition that has no batch yet.
var errFetchFull = &kerr.Error{Message: "FETCH_FULL", Retriable: true, Description: "The fetch has used up its memory."}

// fetchLimiter cuts a fetch short once its records take ceilingBytes, for the times when a [fetchSizer] has guessed wrong.
//
// The client does not tell a decompressor which broker a batch is from. But it reports each batch, with its broker, just
// before it decompresses the next. So once a report shows a full fetch, the next batch is refused. If that batch is
// another broker's, it is only fetched again, and the full fetch is stopped one batch later.
type fetchLimiter struct {
	ceilingBytes int64
	decompress   func([]byte, kgo.CompressionCodecType) ([]byte, error)

	mu         sync.Mutex
	fetchBytes map[int32]int64 // by broker, which has one fetch at a time
	refuseNext bool
}

func newFetchLimiter(ceilingBytes int64) *fetchLimiter {
	return &fetchLimiter{ceilingBytes: ceilingBytes, decompress: decompressExactly, fetchBytes: map[int32]int64{}}
}

// OnBrokerRead begins a fetch, whose first batch passes whatever its size.
func (f *fetchLimiter) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key != kmsg.Fetch.Int16() {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.fetchBytes, broker.NodeID)
	f.refuseNext = false
}

func (f *fetchLimiter) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fetchBytes[broker.NodeID] += memoryOf(batch)
	f.refuseNext = f.refuseNext || f.fetchBytes[broker.NodeID] >= f.ceilingBytes
}

func (f *fetchLimiter) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	f.mu.Lock()
	refuse := f.refuseNext
	f.refuseNext = false
	f.mu.Unlock()
	if refuse {
		return nil, errFetchFull
	}
	return f.decompress(batch, codec)
}
