package transactions

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/internal/worker/decoding"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// holdAfter is how long the head of the queue may get no record before that is reported.
const holdAfter = 10 * time.Second

const viaTableMode = "set target.consistency: table until it has been applied, and then switch back"

// holds is why nothing is written, and what an operator has released.
type holds struct {
	// head is the incomplete unit that the queue waits for, or nil. It has had so many events since that time.
	head   *unit
	events int
	since  time.Time
	// canWrite says that there is something to write before it.
	canWrite bool
	// isOutOfRoom says that the events that wait fit neither memory nor the spill folder.
	isOutOfRoom bool
	// problem is what holds up all partitions, or nil.
	problem *observer.Problem

	released   map[string]bool
	lateMarked map[string]bool
}

func (s *session) setHead(head *unit, canWrite bool) {
	h := &s.holds
	if head != h.head || (head != nil && head.events != h.events) {
		h.head, h.since = head, s.now()
		if head != nil {
			h.events = head.events
		}
	}
	h.canWrite = canWrite
}

func (u *unit) String() string {
	return [...]string{
		transaction: "transaction ", snapshot: "the snapshot with ", unmarked: "the run of events from ", truncate: "the truncate at ",
		chunkOfSnapshot: "the incremental snapshot's rows from ",
	}[u.kind] + u.id
}

// withRelease adds to a remedy the command that goes on without something.
func withRelease(remedy, id, what string) string {
	release := "to go on without " + what + ", with the tables suspect: " + preflight.ReleaseCommand(id)
	if remedy == "" {
		return release
	}
	return remedy + "  or, " + release
}

// stopAt stops a partition just before a record. at is nil, or what is known of it.
func (s *session) stopAt(p *partition, record *kgo.Record, fault *change.Fault, at *arrival) {
	t := p.topic
	problem := &observer.Problem{Fault: *fault, Partition: p.id, Offset: record.Offset, Table: t.route.Table.String()}
	if fault.Reason == change.TableVanished {
		problem.Fault = *preflight.TableVanished(t.name())
	}
	if fault.Class == change.BadRecord {
		problem.Fault.Remedy = withRelease(fault.Remedy, at.releaseID(record), "the record")
	}
	p.problem, p.stoppedIn, p.attempts = problem, at.owner, p.attempts+1
	p.retryAt = s.now().Add(retryPause(p.attempts))
	s.Metrics.Retry(fault.Class)
	// A transaction's only event becomes a dead letter without a release, so its END is awaited for a moment.
	if at.owner != nil && at.owner.kind == transaction && !at.owner.hasEnd && p.attempts == 1 &&
		decoding.ShouldDeadLetter(s.clients.Config, fault) {
		p.problem = nil
		return
	}
	s.logProblem(problem)
}

// isReleased reports whether an operator has run the command that a problem offers.
func (h *holds) isReleased(problem *observer.Problem) bool {
	for id := range h.released {
		if strings.Contains(problem.Fault.Remedy, preflight.ReleaseCommand(id)) {
			return true
		}
	}
	return false
}

// explainHold finds the problem that holds up all partitions, once nothing before it is left to write.
func (s *session) explainHold() {
	h := &s.holds
	if s.writes.problem != nil {
		h.problem = holdingUp(s.writes.problem)
		return
	}
	if h.canWrite || s.writes.task.Running {
		h.problem = nil
		return
	}
	stopped, isQuiet := s.boundaries.problem, !s.boundaries.isFetching || s.boundaries.nextOffset >= s.boundaries.stableOffset
	for _, p := range s.partitions {
		isBehind := p.nextOffset() < p.stableOffset && !p.isBoundaries
		if own := cmp.Or(p.topic.problem, p.problem); own != nil && isBehind && (stopped == nil || own.Partition.Compare(stopped.Partition) < 0) {
			stopped = own
		}
		isQuiet = isQuiet && (!isBehind || p.hasStopped() || (!p.isFetching && p.retryAt.IsZero()))
	}
	isLong := h.head != nil && s.now().Sub(h.since) > holdAfter
	switch {
	case h.head != nil && h.isOutOfRoom:
		h.problem = observer.TopicProblem(s.tooLarge([]*unit{h.head}), "", "")
		s.logProblem(h.problem)
	case stopped != nil && (isLong || (isQuiet && !s.isAboutToComplete(h.head))):
		h.problem = holdingUp(stopped)
	case stopped == nil && isLong && s.hasReadAllOf(h.head):
		h.problem = observer.TopicProblem(s.describeHold(h.head), "", "")
		s.logProblem(h.problem)
	case h.problem != nil && h.head != nil && s.now().Sub(h.since) > holdAfter && !h.released[h.head.id]:
	default:
		h.problem = nil
	}
}

// isAboutToComplete reports whether a unit waits only for a horizon to be taken.
func (s *session) isAboutToComplete(u *unit) bool {
	_, isWanted := s.wantedHorizon()
	return u != nil && (isWanted || s.now().Sub(s.holds.since) < 2*refreshSoon)
}

// hasReadAllOf reports whether every record that Kafka has of a unit has been read.
func (s *session) hasReadAllOf(u *unit) bool {
	if u.endMillis == 0 {
		return s.boundaries.nextOffset >= s.boundaries.stableOffset || len(s.queue.ended) >= maxEnded
	}
	return u.endMillis <= s.readUpTo(s.horizons.careful)
}

func holdingUp(problem *observer.Problem) *observer.Problem {
	held := *problem
	held.Fault.Cause += "; the connector's other tables wait too, so that transactions stay whole"
	return &held
}

func (s *session) tooLarge(units []*unit) *change.Fault {
	what, remedy := "the events that wait", viaTableMode
	if len(units) > 0 {
		what = units[0].String()
		if units[0].kind == snapshot {
			remedy = "load it in parts (docs/transactions.md#a-large-snapshot)"
		}
	}
	return &change.Fault{
		Class: change.Blocked, Cause: "there is no room for " + what + " in memory and within spill.limit",
		Remedy: "raise spill.limit, make room in spill.directory, and see that spill.threshold is not -1  or " + remedy,
	}
}

func (s *session) describeHold(u *unit) *change.Fault {
	const wait = "if the connector has stopped, start it again, and this goes on by itself"
	switch {
	case u.kind == snapshot:
		return change.Blocking(u.String()+" has not ended", withRelease(wait, u.id, "the rest of it"))
	case u.kind != transaction:
		return change.Blocking(u.String()+" has no transaction metadata",
			"set provide.transaction.metadata=true on the connector, and they are applied with its next transaction  or "+viaTableMode)
	case u.goesOn():
		return change.Blocking(u.String()+" has events after its END, and no other END has come", withRelease(wait, u.id, "it"))
	case !u.hasEnd && s.boundaries.stream == nil:
		return change.Blocking(fmt.Sprintf("%s has no END, since there is no topic %s that this login may read", u, s.boundaryTopic()),
			"see `tailrace check`")
	}
	var counts []string
	for _, t := range u.tables {
		if !u.hasEnd {
			counts = append(counts, fmt.Sprintf("%d events of %s", t.upTo, t.table))
		} else if t.upTo < t.expected {
			counts = append(counts, fmt.Sprintf("%d of the %d events of %s", t.arrived(), t.expected, t.table))
		}
	}
	if !u.hasEnd {
		return change.Blocking(fmt.Sprintf("%s has had %s, and its END has not come", u, strings.Join(counts, ", ")),
			withRelease(wait, u.id, "it"))
	}
	return change.Blocking(fmt.Sprintf("%s has had only %s", u, strings.Join(counts, ", ")), withRelease(wait, u.id, "the rest"))
}
