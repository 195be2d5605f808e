package admin

import (
	"context"
	"fmt"
	"maps"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/writer"
)

// ByCommand identifies a pause by `tailrace pause`. Other commands pause a topic only while they write.
const ByCommand = "`tailrace pause`"

// Pause stops a topic until it is resumed, and reports whether anything changed. by identifies the caller. Only [ByCommand]
// replaces an existing pause.
func (o Operator) Pause(ctx context.Context, topic, by string) (changed bool, err error) {
	return o.setPaused(ctx, topic, by, func(current string) bool { return current == "" || (by == ByCommand && current != by) })
}

// Resume ends a pause by the same caller, and reports whether there was one. [ByCommand] ends any pause.
func (o Operator) Resume(ctx context.Context, topic, by string) (changed bool, err error) {
	return o.setPaused(ctx, topic, "", func(current string) bool { return current == by || (by == ByCommand && current != "") })
}

// setPaused does not ask Kafka, so that a topic can be paused while Kafka is down.
func (o Operator) setPaused(ctx context.Context, topic, paused string, applies func(current string) bool) (bool, error) {
	stored, err := o.readStates(ctx, topic)
	if err != nil {
		return false, err
	}
	if len(stored) == 0 {
		return false, notStarted(topic)
	}
	moves, err := o.updatePositions(ctx, topic, func(stored states) (states, error) {
		maps.DeleteFunc(stored, func(_ int32, state writer.Stored) bool { return !applies(state.Paused) })
		for number, state := range stored {
			state.Paused = paused
			stored[number] = state
		}
		return stored, nil
	})
	return len(moves) > 0, err
}

// WhilePaused pauses a topic for one piece of work, and resumes it even if the context ends meanwhile.
func (o Operator) WhilePaused(ctx context.Context, topic, by string, run func() error) (err error) {
	// Resume even if Pause fails, since the pause may have been stored and only the reply lost.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
		defer cancel()
		_, failure := o.Resume(ctx, topic, by)
		if failure != nil {
			cause := fmt.Sprintf("the topic was paused for a write, and could not be resumed: %v", failure)
			err = change.Blocking(cause, "tailrace resume "+topic)
		}
	}()
	pauseContext, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	if _, err := o.Pause(pauseContext, topic, by); err != nil {
		return err
	}
	return run()
}
