package deadletter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/admin"
	"github.com/tailrace-cdc/tailrace/connector/exit"
	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/verify"
	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Outcome is the result of a replay.
type Outcome struct {
	Settled int `json:"settled"`
	// Kept are the dead letters that remain. Each has the reason why the replay failed, in place of its original fault.
	Kept []DeadLetter `json:"kept"`
}

// Replay replays a topic's dead letters, or all of them if topic is "". A dead letter is settled, and removed, only after its
// row has been seen to be right. Writing a row again changes nothing, so a replay can be interrupted or run twice.
func Replay(ctx context.Context, o admin.Operator, topic string) (Outcome, error) {
	outcome := Outcome{Kept: []DeadLetter{}}
	stored, err := read(ctx, o, topic)
	if err != nil {
		return outcome, err
	}
	byTopic := map[string][]writer.DeadLetter{}
	for _, deadLetter := range stored {
		byTopic[deadLetter.Partition.Topic] = append(byTopic[deadLetter.Partition.Topic], deadLetter)
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		for some := range slices.Chunk(byTopic[topic], verify.DeadLettersPerPass) {
			if err := outcome.settle(ctx, o, topic, some); err != nil && ctx.Err() != nil {
				return outcome, errInterrupted
			} else if err != nil {
				return outcome, err
			}
		}
	}
	return outcome, nil
}

var (
	errInterrupted = errors.New("interrupted; the letters that were not settled are kept")
	errUnwanted    = change.Blocking("kafka.topics no longer asks for the topic", "ask for it again, or discard the letter")
)

func (outcome *Outcome) settle(ctx context.Context, o admin.Operator, topic string, deadLetters []writer.DeadLetter) error {
	var (
		failures map[writer.DeadLetterID]error
		block    error = errUnwanted
	)
	if o.Clients.Config.Kafka.Wants(topic) {
		failures, block = verify.Replay(ctx, o, topic, deadLetters)
	}
	if block != nil && change.Lasting(block) == nil {
		return exit.Failure("Kafka or the target", block)
	}
	var settled []writer.DeadLetterID
	for _, deadLetter := range deadLetters {
		if failure := cmp.Or(block, failures[deadLetter.DeadLetterID]); failure != nil {
			outcome.keep(deadLetter, failure)
		} else {
			settled = append(settled, deadLetter.DeadLetterID)
		}
	}
	if len(settled) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, admin.Timeout)
	defer cancel()
	outcome.Settled += len(settled)
	return exit.Failure("the target", o.Clients.Target.DeadLetters.Remove(ctx, settled))
}

func (outcome *Outcome) keep(deadLetter writer.DeadLetter, failure error) {
	fault, _ := errors.AsType[*change.Fault](intake.AsFault(failure))
	deadLetter.Column, deadLetter.Cause, deadLetter.Remedy = fault.Column, fault.Cause, fault.Remedy
	outcome.Kept = append(outcome.Kept, describe(deadLetter))
}
