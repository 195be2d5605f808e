package upstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/internal/retry"
	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/source"
	"github.com/tailrace-cdc/tailrace/source/debezium"
)

const (
	progressPoll = 200 * time.Millisecond
	// InFlight is how long records that the connector has sent earlier, to other partitions, may take to arrive.
	InFlight = 500 * time.Millisecond
	// A live connector that sends nothing for this long has nothing to send. It gets less time if the source's log has not grown.
	silenceWhileBusy, silenceWhileStill = 10 * time.Second, 3 * time.Second
	// partitionsPerPoll bounds what one poll reads, however many topics the connector has.
	partitionsPerPoll = 8
)

// Progress waits for proof that Kafka has every change that the source had committed at some moment. Any of these is proof:
//
//   - Every replication slot of the database has confirmed a later position.
//   - One of the connector's topics has an event from after the moment.
//   - The connector is alive, as its status or a new heartbeat shows, and has stopped sending.
//
// It belongs to one goroutine.
type Progress struct {
	Clients *clients.Clients
	// Wait bounds each wait.
	Wait time.Duration
	// IsIdle is the operator's word that the connector is alive, and that nothing writes to the source.
	IsIdle bool

	// failures has, by topic prefix, why a connector gave no proof. It is not waited for again.
	failures map[string]error
}

// Await returns once the origin's connector has passed a moment. It blocks if nothing proves that.
func (p *Progress) Await(ctx context.Context, origin *Origin, moment source.Moment) error {
	if err := p.failures[origin.Prefix]; err != nil {
		return err
	}
	w := &progressWait{Progress: p, origin: origin, moment: moment, lastEvent: time.Now()}
	err := w.run(ctx)
	if change.Lasting(err) != nil {
		if p.failures == nil {
			p.failures = map[string]error{}
		}
		p.failures[origin.Prefix] = err
	}
	return err
}

// progressWait is one call of Await.
type progressWait struct {
	*Progress
	origin *Origin
	moment source.Moment
	// ends are those of the connector's partitions at the last poll.
	ends map[offsets.Partition]kafka.Range
	// lastEvent is when a table's record last arrived, and lastHeartbeat when a heartbeat did.
	lastEvent, lastHeartbeat time.Time
	hasHeartbeats            bool
}

func (w *progressWait) run(ctx context.Context) error {
	for deadline := time.Now().Add(w.Wait); time.Now().Before(deadline); {
		for _, proof := range []func(context.Context) (bool, error){w.slotsHavePassed, w.hasLaterEvent, w.hasNothingToSend} {
			if proved, err := proof(ctx); proved || err != nil {
				return err
			}
		}
		if err := retry.Sleep(ctx, progressPoll); err != nil {
			return err
		}
	}
	return change.Blocking(fmt.Sprintf("the connector has not caught up with the source in %s", w.Wait),
		"see `tailrace check`, and try again with a longer --wait")
}

// slotsHavePassed asks it of all slots, since events do not say which is the connector's.
func (w *progressWait) slotsHavePassed(ctx context.Context) (bool, error) {
	if w.moment.LSN == 0 || w.origin.Server.IsStandby {
		return false, nil
	}
	slots, err := w.Clients.Source.Slots(ctx)
	isBehind := func(slot source.Slot) bool { return slot.IsLost || slot.ConfirmedLSN < w.moment.LSN }
	return err == nil && len(slots) > 0 && !slices.ContainsFunc(slots, isBehind), err
}

func (w *progressWait) isHeartbeat(topic string) bool {
	return topic == "__debezium-heartbeat."+w.origin.Prefix
}

func (w *progressWait) hasLaterEvent(ctx context.Context) (bool, error) {
	topics, err := w.Clients.Kafka.TopicsWhere(ctx, func(name string) bool {
		return name == w.origin.Topic || strings.HasPrefix(name, w.origin.Prefix+".") || w.isHeartbeat(name)
	})
	if err != nil {
		return false, err
	}
	before, grown := w.ends, map[offsets.Partition]kafka.Range{}
	w.ends = Ends(topics)
	for id, end := range w.ends {
		w.hasHeartbeats = w.hasHeartbeats || w.isHeartbeat(id.Topic)
		switch {
		case before == nil || end.To == before[id].To:
		case w.isHeartbeat(id.Topic):
			w.lastHeartbeat = time.Now()
		case id.Topic == debezium.TransactionTopic(w.origin.Prefix), id.Topic == w.origin.Prefix+".message":
			// A heartbeat's query keeps these busy.
		default:
			w.lastEvent = time.Now()
			if len(grown) < partitionsPerPoll {
				grown[id] = end
			}
		}
	}
	events, err := LastEvents(ctx, w.Clients, grown)
	isLater := func(event change.SourceEvent) bool {
		return event.Prefix == w.origin.Prefix && w.moment.Precedes(event)
	}
	switch {
	case slices.ContainsFunc(slices.Collect(maps.Values(events)), isLater):
		return true, retry.Sleep(ctx, InFlight)
	case change.Lasting(err) != nil: // the login need not be allowed to read other topics
		return false, nil
	}
	return false, err
}

var errNoSignOfLife = change.Blocking("no event has arrived since the source was read, so the connector may be dead or behind",
	"set source.connector  or, if the connector runs and nothing writes to the source, add --idle")

func (w *progressWait) hasNothingToSend(ctx context.Context) (bool, error) {
	silence := time.Since(w.lastEvent)
	if w.IsIdle || silence < silenceWhileStill {
		return w.IsIdle && silence > InFlight, nil
	}
	isAlive := w.lastHeartbeat.After(w.lastEvent)
	if w.Clients.Connector != nil {
		status, err := w.Clients.Connector.Status(ctx)
		if err != nil {
			return false, err
		}
		if !status.IsRunning() {
			return false, change.Blocking("the connector is not running, so changes may still be on their way", "see `tailrace check`")
		}
		isAlive = true
	}
	if !isAlive && !w.hasHeartbeats && silence > silenceWhileBusy {
		return false, errNoSignOfLife
	}
	if !isAlive || silence > silenceWhileBusy {
		return isAlive, nil
	}
	now, err := w.Clients.Source.Now(ctx)
	return err == nil && now.Position != "" && now.Position == w.moment.Position, err
}

var errUnknownLag = change.Blocking("source.url is a standby, and the topic's last records have no envelope to show that it has "+
	"their changes", "point source.url at the primary")

// AwaitVisible returns once reads of the source see every change that a topic has before some offsets. A standby may lag.
func (p *Progress) AwaitVisible(ctx context.Context, origin *Origin, logs []offsets.Log, before map[int32]int64) error {
	ranges, hasRecords := map[offsets.Partition]kafka.Range{}, false
	for number, offset := range before {
		ranges[offsets.Partition{Topic: origin.Topic, Number: number}] = Before(logs[number], offset)
		hasRecords = hasRecords || offset > logs[number].StartOffset
	}
	events, err := LastEvents(ctx, p.Clients, ranges)
	if err != nil {
		return err
	}
	if origin.Server.IsStandby && hasRecords && len(events) == 0 {
		return errUnknownLag
	}
	deadline := time.Now().Add(p.Wait)
	newestFirst := slices.SortedFunc(maps.Values(events), func(a, b change.SourceEvent) int { return b.Time.Compare(a.Time) })
	for i, event := range newestFirst {
		if err := p.awaitEvent(ctx, event, i == 0, deadline); err != nil {
			return err
		}
	}
	return nil
}

// awaitEvent goes by the newest event where the source cannot place an older one, such as a snapshot's or a former primary's.
func (p *Progress) awaitEvent(ctx context.Context, event change.SourceEvent, isNewest bool, deadline time.Time) error {
	for {
		isVisible, err := p.Clients.Source.Contains(ctx, event)
		if change.Lasting(err) != nil && !isNewest {
			return nil
		}
		if isVisible || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return change.Blocking(fmt.Sprintf("after %s, source.url still lacks changes that the table already has", p.Wait),
				"let the standby catch up, or point source.url at the primary")
		}
		if err := retry.Sleep(ctx, progressPoll); err != nil {
			return err
		}
	}
}
