package notes

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Sightings say where the fields of a topic's plain rows first appeared.
const Sightings Kind[change.Sighting] = "fields"

// SightingNote names a sighting so that it never replaces another, whichever worker stores it.
func SightingNote(topic string, sighting change.Sighting) Note[change.Sighting] {
	fields := sha256.Sum256([]byte(strings.Join(sighting.Fields, "\x00")))
	return Note[change.Sighting]{Topic: topic, Name: fmt.Sprintf("%d:%d %x", sighting.Partition, sighting.Offset, fields[:8]), Body: sighting}
}
