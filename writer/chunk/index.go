package chunk

import (
	"bytes"
	"hash/maphash"
)

var hashSeed = maphash.MakeSeed()

// keyIndex numbers distinct keys in the order of their first appearance. Unlike a map of strings it allocates nothing
// per key and holds no pointers, so the garbage collector never walks it.
type keyIndex struct {
	slots []slot // open addressing; its length is a power of two
	keys  []byte
	ends  []uint32 // where each key ends in keys
}

type slot struct {
	hash      uint32
	idPlusOne uint32 // zero marks a free slot
}

func (x *keyIndex) count() int { return len(x.ends) }

func (x *keyIndex) memoryBytes() int { return 8*cap(x.slots) + cap(x.keys) + 4*cap(x.ends) }

func (x *keyIndex) key(id uint32) []byte {
	if id == 0 {
		return x.keys[:x.ends[0]]
	}
	return x.keys[x.ends[id-1]:x.ends[id]]
}

// seek returns the key's slot, or the free one where it belongs.
func (x *keyIndex) seek(key []byte) (at, hash uint32) {
	hash, mask := uint32(maphash.Bytes(hashSeed, key)), uint32(len(x.slots)-1)
	for at = hash & mask; x.slots[at].idPlusOne != 0; at = (at + 1) & mask {
		if s := x.slots[at]; s.hash == hash && bytes.Equal(x.key(s.idPlusOne-1), key) {
			break
		}
	}
	return at, hash
}

func (x *keyIndex) find(key []byte) (id uint32, found bool) {
	if x.count() == 0 {
		return 0, false
	}
	at, _ := x.seek(key)
	return x.slots[at].idPlusOne - 1, x.slots[at].idPlusOne != 0
}

// intern returns the key's number, giving it the next one if it is new.
func (x *keyIndex) intern(key []byte) (id uint32, isNew bool) {
	if 2*len(x.ends) >= len(x.slots) {
		x.grow()
	}
	at, hash := x.seek(key)
	if idPlusOne := x.slots[at].idPlusOne; idPlusOne != 0 {
		return idPlusOne - 1, false
	}
	x.keys = append(roomFor(x.keys, len(key)), key...)
	x.ends = append(roomFor(x.ends, 1), uint32(len(x.keys)))
	x.slots[at] = slot{hash, uint32(len(x.ends))}
	return uint32(len(x.ends) - 1), true
}

func (x *keyIndex) grow() {
	old := x.slots
	x.slots = make([]slot, max(2*len(old), 16))
	mask := uint32(len(x.slots) - 1)
	for _, s := range old {
		if s.idPlusOne == 0 {
			continue
		}
		at := s.hash & mask
		for x.slots[at].idPlusOne != 0 {
			at = (at + 1) & mask
		}
		x.slots[at] = s
	}
}
