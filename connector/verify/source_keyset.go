package verify

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/spill"
)

// keyFacts is a set of things that are known of a key.
type keyFacts uint8

// keyEntry is all that has been added for one key.
type keyEntry struct {
	// repeated has the facts that were added more than once.
	facts, repeated keyFacts
	version         uint64
}

// keySet collects facts about keys in bounded memory. It partitions them by hash, on disk if need be, so that each part can be
// combined in memory.
type keySet struct {
	check     *sourceCheck
	seed      maphash.Seed
	logs      [64]*spill.Log
	counts    [64]int
	heldBytes int
	// Of the offered entries, the set has those that were added. err is [spill.ErrFull] if that is not all of them.
	offered, added int64
	err            error
}

// keyEntryBytes estimates the memory of an entry in a map, apart from its key.
const keyEntryBytes = 80

func (c *sourceCheck) newKeySet() *keySet {
	s := &keySet{check: c, seed: maphash.MakeSeed()}
	for i := range s.logs {
		s.logs[i] = c.store.NewLog()
	}
	return s
}

func (s *keySet) close() {
	for _, log := range s.logs {
		log.Close()
	}
}

// add stores an entry as the size of its head, the head, and the key.
func (s *keySet) add(key []byte, facts keyFacts, version uint64) {
	if s.offered++; s.err != nil {
		return
	}
	var room [2 + 2*binary.MaxVarintLen64]byte
	head := binary.AppendUvarint(binary.AppendUvarint(append(room[:1], byte(facts)), version), uint64(len(key)))
	head[0] = byte(len(head) - 1)
	part := maphash.Bytes(s.seed, key) % uint64(len(s.logs))
	s.logs[part].Append(head)
	s.logs[part].Append(key)
	s.counts[part]++
	s.added++
	s.heldBytes += len(head) + len(key)
	if s.heldBytes > s.check.topic.budget/4 {
		s.spill()
	}
}

func (s *keySet) spill() {
	s.heldBytes = 0
	for _, log := range s.logs {
		if s.check.topic.clients.Config.Spill.Threshold < 0 || log.Spill() != nil { // a full disk is treated like the limit
			s.err = spill.ErrFull
			s.close()
			return
		}
	}
}

// each calls visit once for each key. The key is valid only during the call.
func (s *keySet) each(visit func(key []byte, known keyEntry) error) error {
	if s.err != nil {
		return errSpillTooSmall
	}
	for part, log := range s.logs {
		combine := s.combineInMemory
		if count := s.counts[part]; int(log.Size())+count*keyEntryBytes > s.check.topic.budget/2 && int64(count) < s.added {
			combine = s.combineInParts
		}
		if err := combine(part, visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *keySet) combineInMemory(part int, visit func([]byte, keyEntry) error) error {
	indexes, entries := make(map[string]int, s.counts[part]/2), make([]keyEntry, 0, s.counts[part]/2)
	err := readEntries(s.logs[part], func(key []byte, facts keyFacts, version uint64) {
		index, isKnown := indexes[string(key)]
		if !isKnown {
			index, entries = len(entries), append(entries, keyEntry{})
			indexes[string(key)] = index
		}
		e := &entries[index]
		*e = keyEntry{facts: e.facts | facts, repeated: e.repeated | e.facts&facts, version: max(e.version, version)}
	})
	var buffer []byte
	for key, index := range indexes {
		if buffer = append(buffer[:0], key...); err == nil {
			err = visit(buffer, entries[index])
		}
	}
	return err
}

func (s *keySet) combineInParts(part int, visit func([]byte, keyEntry) error) error {
	smaller := s.check.newKeySet()
	defer smaller.close()
	if err := readEntries(s.logs[part], smaller.add); err != nil {
		return err
	}
	return smaller.each(visit)
}

func readEntries(log *spill.Log, visit func(key []byte, facts keyFacts, version uint64)) error {
	reader := log.NewReader()
	for at := int64(0); at < log.Size(); {
		size, sizeErr := reader.Range(at, 1)
		if sizeErr != nil {
			return unreadableSpill(sizeErr)
		}
		head, headErr := reader.Range(at+1, int(size[0]))
		if headErr != nil {
			return unreadableSpill(headErr)
		}
		facts := keyFacts(head[0])
		version, width := binary.Uvarint(head[1:])
		length, _ := binary.Uvarint(head[1+width:])
		at += 1 + int64(len(head))
		key, err := reader.Range(at, int(length))
		if err != nil {
			return unreadableSpill(err)
		}
		at += int64(length)
		visit(key, facts, version)
	}
	return nil
}

func unreadableSpill(err error) error {
	return change.Blocking(err.Error(), "run the command again, and check the disk of spill.directory")
}
