package notes

import (
	"fmt"
	"slices"
	"time"
)

// Healing is a worker's repair of a suspect table from the source.
type Healing struct {
	// Marks are the [HealableMarks] that it is for. If they have changed since, only RecheckFrom and Repairs still apply.
	Marks []string     `json:"marks,omitempty"`
	State HealingState `json:"state,omitempty"`
	// Cause says why it waits or has stopped.
	Cause  string `json:"cause,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// After is the source's key up to which every row has been repaired. It holds a row's values, so it must never be shown.
	After []string `json:"after,omitempty"`
	// RecheckFrom has, by partition, the offset from which records must be searched for evidence of the marks that a repair clears.
	RecheckFrom []int64 `json:"recheck_from,omitempty"`
	// Repairs has the times of the recent repairs, by what they were for.
	Repairs map[string][]time.Time `json:"repairs,omitempty"`
}

// HealingState is stored, so its values never change.
type HealingState string

// The states. A repair that waits is tried again. One that has stopped needs an operator.
const (
	HealingRuns    HealingState = "running"
	HealingWaits   HealingState = "waiting"
	HealingStopped HealingState = "stopped"
)

// Healings has one note for a topic.
const Healings Kind[Healing] = "healing"

// HealableMarks returns the standing marks that a repair from the source resolves.
func HealableMarks(all []Mark) []Mark {
	return slices.DeleteFunc(Standing(all), func(m Mark) bool { return !m.Kind.EndsWithRepair() })
}

// NameMarks returns the value of [Healing.Marks]. New evidence gives a mark another name.
func NameMarks(all []Mark) (names []string) {
	for _, mark := range HealableMarks(all) {
		names = append(names, fmt.Sprintf("%s@%d", mark.ID(), mark.Since.UnixMicro()))
	}
	slices.Sort(names)
	return names
}

// IsFor reports whether the healing is about a topic's present marks.
func (h Healing) IsFor(marks []Mark) bool {
	return len(h.Marks) > 0 && slices.Equal(h.Marks, NameMarks(marks))
}

// SourceFetch says that unchanged values have been read from the source, whose log had then reached at most the LSN.
type SourceFetch struct {
	LSN uint64 `json:"lsn"`
}

// SourceFetches has the last for each partition, named by its number.
const SourceFetches Kind[SourceFetch] = "source_fetch"
