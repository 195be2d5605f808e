package verify

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Report is what `verify --json` prints. It holds no value of any row.
type Report struct {
	Group  string         `json:"group"`
	Topics []*TopicReport `json:"topics"`
}

// Verdict is the overall result for a topic.
type Verdict string

// The verdicts. Skipped is for a topic that can never be verified and was not asked for by name. Unverified is for one that
// could not be verified this time, or not completely.
const (
	Equal      Verdict = "equal"
	Repaired   Verdict = "repaired"
	Differs    Verdict = "differs"
	Suspect    Verdict = "suspect"
	Skipped    Verdict = "skipped"
	Unverified Verdict = "unverified"
)

// TopicReport is how a topic compares with its table.
type TopicReport struct {
	Topic   string          `json:"topic"`
	Table   string          `json:"table"`
	Verdict Verdict         `json:"verdict"`
	Problem *report.Problem `json:"problem,omitempty"`
	// Suspect lists reasons why rows may be wrong, although no record shows it.
	Suspect []report.Problem `json:"suspect,omitempty"`

	Records    int64 `json:"records"`
	Unreadable int64 `json:"unreadable_records"`
	// Unapplied records lie beyond the stored positions, and were not compared.
	Unapplied int64 `json:"unapplied_records"`
	// DeadLetters is how many the topic has.
	DeadLetters int64 `json:"dead_letters,omitempty"`
	// Keys counts the keys that were verified, and SkippedKeys those that could not be. The verified keys have CoveredRows of
	// the table's TableRows.
	Keys        int64 `json:"keys"`
	SkippedKeys int64 `json:"unjudged_keys"`
	CoveredRows int64 `json:"covered_rows"`
	TableRows   int64 `json:"table_rows"`

	Missing         int64 `json:"missing"`
	Different       int64 `json:"different"`
	ShouldBeDeleted int64 `json:"should_be_deleted"`
	Doubled         int64 `json:"doubled"`
	Repaired        int64 `json:"repaired"`
	// Differences lists at most 100, with the unrepaired ones first.
	Differences []Difference `json:"differences"`
	Notes       []string     `json:"notes"`

	// unexplained counts the skipped keys for which [isUnexplained] is true.
	unexplained int64
}

// Kind is a way in which a key's row can be wrong.
type Kind string

// The kinds.
const (
	Missing         Kind = "missing"
	Different       Kind = "different"
	ShouldBeDeleted Kind = "should_be_deleted"
	Doubled         Kind = "doubled"
)

// Difference names a row by the newest record of its key.
type Difference struct {
	Kind      Kind     `json:"kind"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Columns   []string `json:"columns,omitempty"`
	Repaired  bool     `json:"repaired"`
	// DeadLetter says that the record is a dead letter, and so was never written.
	DeadLetter bool `json:"dead_letter,omitempty"`
	// Problem says why a repair has failed.
	Problem *report.Problem `json:"problem,omitempty"`
}

const maxDifferences, maxNotes = 100, 20

func (s *state) difference() Difference {
	d := Difference{Kind: s.kind(), Partition: s.Partition, Offset: s.Offset}
	for _, column := range s.found.Differing {
		d.Columns = append(d.Columns, s.binding.shape.Columns[column].Name)
	}
	return d
}

// Wrong is the number of keys that were found to differ.
func (t *TopicReport) Wrong() int64 { return t.Missing + t.Different + t.ShouldBeDeleted + t.Doubled }

func (t *TopicReport) add(d Difference) {
	switch d.Kind {
	case Missing:
		t.Missing++
	case Different:
		t.Different++
	case ShouldBeDeleted:
		t.ShouldBeDeleted++
	case Doubled:
		t.Doubled++
	}
	if d.Repaired {
		t.Repaired++
	}
	at, _ := slices.BinarySearchFunc(t.Differences, d, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(boolWord(a.Repaired), boolWord(b.Repaired)), cmp.Compare(a.Partition, b.Partition),
			cmp.Compare(a.Offset, b.Offset))
	})
	t.Differences = slices.Insert(t.Differences, at, d)
	t.Differences = t.Differences[:min(len(t.Differences), maxDifferences)]
}

// count adds a key to the totals. Call it once for each key, when its result is final.
func (t *TopicReport) count(s *state) {
	if s.skipReason != nil {
		t.SkippedKeys++
		if isUnexplained(s.skipReason) {
			t.unexplained++
		}
		t.note("some keys were not compared: " + s.skipReason.Error())
		return
	}
	t.Keys++
	t.CoveredRows += int64(s.found.Rows)
	if s.binding.missing != nil && !s.deleted() {
		t.note(fmt.Sprintf("the table lacks the columns %q, which the newest records of some keys have", s.binding.missing))
	}
}

// noteDeadLetters marks the differences whose records are dead letters.
func (t *TopicReport) noteDeadLetters(deadLetters []writer.DeadLetter) {
	t.DeadLetters = int64(len(deadLetters))
	if len(deadLetters) == 0 {
		return
	}
	for i, d := range t.Differences {
		t.Differences[i].DeadLetter = slices.ContainsFunc(deadLetters, func(l writer.DeadLetter) bool {
			return l.Partition.Number == d.Partition && l.Offset == d.Offset
		})
	}
	t.note(fmt.Sprintf("the topic has %d dead letters, whose rows may be missing or stale until `tailrace dlq replay %s` settles them",
		len(deadLetters), t.Topic))
}

func (t *TopicReport) note(text string) {
	if len(t.Notes) < maxNotes && !slices.Contains(t.Notes, text) {
		t.Notes = append(t.Notes, text)
	}
}

func (t *TopicReport) conclude(skipped bool) {
	// Workers may have deleted rows before they were counted.
	t.CoveredRows = min(t.CoveredRows, t.TableRows)
	switch {
	case t.Wrong() > t.Repaired:
		t.Verdict = Differs
	case len(t.Suspect) > 0:
		t.Verdict = Suspect
	case skipped:
		t.Verdict = Skipped
	case t.Problem != nil:
		t.Verdict = Unverified
	case t.Repaired > 0:
		t.Verdict = Repaired
	default:
		t.Verdict = Equal
	}
}
