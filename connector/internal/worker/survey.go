package worker

import (
	"context"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/kafka"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/writer"
	"github.com/tailrace-cdc/tailrace/writer/notes"
)

const (
	surveyEvery   = 3 * time.Second
	surveyTimeout = 10 * time.Second
)

// view is what the worker last saw of Kafka and of the target, beyond its own partitions.
type view struct {
	kafka, target task
	login         wait                    // the consumer's, which has connections of its own
	topics        map[string]*kafka.Topic // nil until Kafka has answered
	topicsAtStart map[string]bool
	subscribed    map[string][16]byte // with each topic's id
	stored        map[offsets.Partition]writer.Stored
	marks         map[string][]notes.Mark
	deleted       map[string]notes.Mark
}

// survey looks at both sides every few seconds. That finds new topics, keeps lag true while nothing is fetched, and
// lets a restored backup or a position set by hand act on a live worker.
func (w *worker) survey() {
	if w.view.kafka.due(w.now) {
		w.start(&w.view.kafka, surveyTimeout, func(ctx context.Context) func() {
			topics, err := w.Kafka.Topics(ctx)
			return func() {
				if w.attempted(&w.view.kafka.wait, "Kafka", err) {
					w.view.kafka.retryAt = w.now.Add(surveyEvery)
					w.sawTopics(topics)
					w.attempted(&w.view.login, "Kafka", w.consumer.Refusal())
				}
			}
		})
	}
	if w.view.target.due(w.now) {
		before := w.idlePositions()
		w.start(&w.view.target, surveyTimeout, func(ctx context.Context) func() {
			stored, err := w.Target.Positions.Load(ctx)
			marks, unread := w.Notes.AllMarks(ctx, "")
			return func() {
				if unread == nil { // a refusal is told of when positions are loaded
					w.sawMarks(marks)
				}
				if w.attempted(&w.view.target.wait, "the target", err) {
					w.view.target.retryAt = w.now.Add(surveyEvery)
					w.sawPositions(stored, before)
				}
			}
		})
	}
}

func (w *worker) sawTopics(topics map[string]*kafka.Topic) {
	if w.view.topics == nil {
		w.view.topicsAtStart, w.view.subscribed = map[string]bool{}, map[string][16]byte{}
		for name := range topics {
			w.view.topicsAtStart[name] = true
		}
		if missing := kafka.Missing(w.Config.Kafka, topics); missing != nil && w.Drain == nil {
			w.Log.Warn("waiting", "for", "topics", "cause", missing.Cause, "remedy", missing.Remedy)
		}
	}
	w.view.topics = topics
	w.subscribe(topics)
	for id, p := range w.partitions {
		log, known := logOf(topics[id.Topic], id)
		if !known {
			continue
		}
		p.startOffset, p.endOffset = log.StartOffset, max(p.endOffset, log.EndOffset)
		// The other breaks make a fetch fail. Here they could be false, since the survey may be older than the position.
		if p.phase == reading && (!p.stored.InTopic(log.TopicID) || p.order.partitions < log.PartitionCount) {
			p.recover(w.now)
		}
	}
}

func (w *worker) subscribe(topics map[string]*kafka.Topic) {
	var added, gone []string
	for name, id := range w.view.subscribed {
		if topic := topics[name]; topic == nil || (len(topic.Logs) > 0 && topic.Logs[0].TopicID != id) {
			delete(w.view.subscribed, name)
			gone = append(gone, name)
		}
	}
	for name, topic := range topics {
		if _, known := w.view.subscribed[name]; !known && len(topic.Logs) > 0 {
			added = append(added, name)
		}
	}
	if len(gone) > 0 {
		// A re-created topic is added at the next survey, after the group has taken its partitions away.
		w.consumer.Forget(gone)
		return
	}
	for _, name := range added {
		w.view.subscribed[name] = topics[name].Logs[0].TopicID
	}
	w.consumer.Subscribe(added)
}

func (w *worker) idlePositions() map[*partition]offsets.Position {
	idle := map[*partition]offsets.Position{}
	for _, p := range w.partitions {
		if p.phase == reading && p.writing == nil && !p.unsaved() {
			idle[p] = p.stored
		}
	}
	return idle
}

// sawPositions judges only partitions that have not been written to since before the positions were read.
func (w *worker) sawPositions(stored map[offsets.Partition]writer.Stored, before map[*partition]offsets.Position) {
	w.view.stored = stored
	for p, position := range w.idlePositions() {
		if earlier, wasIdle := before[p]; wasIdle && earlier == position && stored[p.id].Position != position {
			w.startAgain(p, writer.ErrStale)
		}
	}
}
