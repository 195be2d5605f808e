package kafka

import (
	"encoding/binary"

	"github.com/pierrec/lz4/v4"
)

// The library's stream reader verifies a frame's checksum, if the producer has written one, and does not know the
// frame's size beforehand. The client has already checked the batch's CRC, so this file decompresses each block straight
// into a pooled buffer of the right size. BenchmarkLZ4 compares the two: the gain is large only for frames with a checksum.

type lz4Block struct {
	data       []byte
	compressed bool
}

// decompressLZ4 takes one frame of independent blocks, as Kafka's producers write it. For anything else it returns nil, and
// the caller uses the stream reader.
func decompressLZ4(frame []byte) []byte {
	blocks, size := splitLZ4(frame), 0
	for _, block := range blocks {
		size += block.size()
	}
	if size == 0 || size > maxResponseBytes {
		return nil
	}
	records, at := newBatchBuffer(size), 0
	for _, block := range blocks {
		if !block.compressed {
			at += copy(records[at:], block.data)
		} else if count, err := lz4.UncompressBlock(block.data, records[at:]); err == nil {
			at += count
		} else {
			return nil
		}
	}
	if at != size {
		return nil
	}
	return records
}

func splitLZ4(frame []byte) (blocks []lz4Block) {
	const magic, headerBytes = 0x184D2204, 7
	const independent, hasContentSum, notCompressed = 0x60, 0x04, 1 << 31
	if len(frame) < headerBytes || binary.LittleEndian.Uint32(frame) != magic || frame[4]&^hasContentSum != independent {
		return nil
	}
	for rest := frame[headerBytes:]; len(rest) >= 4; {
		word := binary.LittleEndian.Uint32(rest)
		length := int(word &^ notCompressed)
		rest = rest[4:]
		switch {
		case word == 0 && len(rest) == int(frame[4]&hasContentSum): // the flag's value is also the sum's size
			return blocks
		case length == 0 || length > len(rest):
			return nil
		}
		blocks, rest = append(blocks, lz4Block{rest[:length], word&notCompressed == 0}), rest[length:]
	}
	return nil
}

// size adds up the block's sequences: each is some literal bytes and then, in all but the last, a match.
func (b lz4Block) size() (size int) {
	if !b.compressed {
		return len(b.data)
	}
	const shortestMatch, offsetBytes = 4, 2
	for at := 0; at < len(b.data); {
		token := b.data[at]
		var literals, match int
		literals, at = lz4Length(token>>4, b.data, at+1)
		size, at = size+literals, at+literals
		if at < len(b.data) {
			match, at = lz4Length(token&15, b.data, at+offsetBytes)
			size += shortestMatch + match
		}
	}
	return size
}

func lz4Length(nibble byte, data []byte, at int) (length, next int) {
	length = int(nibble)
	for more := nibble == 15; more && at < len(data); at++ {
		length, more = length+int(data[at]), data[at] == 255
	}
	return length, at
}
