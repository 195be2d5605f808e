package preflight

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// searchAgainAfter limits how often all topics are sampled, since every topic that a rule blocks keeps retrying.
const searchAgainAfter = 5 * time.Second

// hidingState is this process's state for hidden columns. unmatched has the `drop` and `hash` rules that no column has matched
// yet. Such a rule is probably misspelt or its column renamed, so the column would be written in the clear.
type hidingState struct {
	mu         sync.Mutex
	unmatched  []config.HidingRule
	searchedAt time.Time

	// startedAt is when this process read its config. storing has one lock for each topic's notes of hidden columns.
	startedAt time.Time
	storingMu sync.Mutex
	storing   map[string]*sync.Mutex

	// logTurn is a lock that HideColumns holds. It guards logsRead, the topics that HideColumns has finished.
	logTurn  chan struct{}
	logsRead map[string]bool
}

func newHidingState(settings *config.Config) hidingState {
	return hidingState{
		unmatched: settings.HidingRules(), startedAt: time.Now(), storing: map[string]*sync.Mutex{},
		logTurn: make(chan struct{}, 1), logsRead: map[string]bool{},
	}
}

func (h *hidingState) lockOf(topic string) *sync.Mutex {
	h.storingMu.Lock()
	defer h.storingMu.Unlock()
	if h.storing[topic] == nil {
		h.storing[topic] = new(sync.Mutex)
	}
	return h.storing[topic]
}

func (h *hidingState) saw(topic string, shape *change.Shape) {
	h.unmatched = slices.DeleteFunc(h.unmatched, func(rule config.HidingRule) bool {
		return rule.Covers(topic) && slices.ContainsFunc(shape.SourceNames, rule.Matches)
	})
}

func (h *hidingState) covers(topic string) bool {
	return slices.ContainsFunc(h.unmatched, func(rule config.HidingRule) bool { return rule.Covers(topic) })
}

// checkHidingRules blocks a topic for each of its rules that matches no column in any of the rule's topics.
func (p *Checker) checkHidingRules(ctx context.Context, topic string, shape *change.Shape) (findings change.Findings, err error) {
	findings, err = p.checkRulesWithoutTopic(ctx, topic, shape)
	if err != nil || len(findings) > 0 {
		return findings, err
	}
	h := &p.hiding
	h.mu.Lock()
	defer h.mu.Unlock()
	h.saw(topic, shape)
	if shape.KeyOnly || !h.covers(topic) {
		return nil, nil
	}
	if time.Since(h.searchedAt) > searchAgainAfter {
		if err := p.searchHidden(ctx); err != nil {
			return nil, err
		}
		h.searchedAt = time.Now()
	}
	for _, rule := range h.unmatched {
		if rule.Covers(topic) {
			findings = append(findings, change.Blocking(rule.Key+" matches no column of any topic that it is for, so it hides nothing",
				"write the column's name at the source, or remove the rule").Finding())
		}
	}
	return findings, nil
}

// searchHidden samples the oldest and newest records of the unmatched rules' topics, and removes the rules that match.
func (p *Checker) searchHidden(ctx context.Context) (err error) {
	s := p.newInspection()
	s.all, err = p.Clients.Kafka.Topics(ctx)
	if err != nil {
		return err
	}
	s.list(slices.DeleteFunc(slices.Collect(maps.Keys(s.all)), func(topic string) bool { return !p.hiding.covers(topic) }))
	samples, err := p.sample(ctx, s.Topics, oldestRecords, newestRecords)
	for topic, sample := range samples {
		for _, seen := range sample.shapes {
			p.hiding.saw(topic, seen.shape)
		}
	}
	return err
}
