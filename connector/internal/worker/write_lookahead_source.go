package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/internal/intake"
	"github.com/tailrace-cdc/tailrace/connector/internal/unchanged"
	"github.com/tailrace-cdc/tailrace/connector/upstream"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// recordsBeforeSource is how far a search looks past its last incomplete record before it asks the source. Records that Debezium
// has sent again are mostly settled by then, and so do not need the source.
const recordsBeforeSource = 50_000

var errGone = change.Blocking("it no longer has the row, which the table should keep", "")

// askSource settles incomplete records with what the source has now. It returns how many it has found values for.
func (s *search) askSource(ctx context.Context, c *clients.Clients, request unchanged.Request) (fetched int) {
	keys := map[int64]string{}
	for key, row := range s.open {
		keys[row.offsets[0]] = key
	}
	request.Offsets = slices.Concat(slices.Collect(maps.Keys(keys)), slices.Collect(maps.Keys(s.optional)))
	if len(request.Offsets) == 0 {
		return 0
	}
	slices.Sort(request.Offsets)
	settings := c.Config.TableFor(request.Route.Topic).DecoderOptions()
	answers, isCut := unchanged.Fetch(ctx, c, request), false
	for _, offset := range request.Offsets {
		answer, isAnswered := answers[offset]
		key, isOpen := keys[offset]
		switch {
		case !isAnswered: // the write fails again at this record, once the values so far have been written
			s.found[offset], isCut = intake.Override{BeginsBuffer: !isCut}, true
		case answer.Values != nil:
			s.found[offset] = intake.Override{Values: answer.Values}
			fetched++
		case !isOpen:
			continue
		case answer.Err != nil:
			s.open[key].whyNotFetched = upstream.WhyNot(answer.Err)
			continue
		case settings.IgnoreDeletes || settings.IgnoreTruncates:
			s.open[key].whyNotFetched = upstream.WhyNot(errGone)
			continue
		default: // the row's delete, or the change of its key, is still to come
			s.skipRow(key)
		}
		s.isSpent = true
		if isOpen {
			delete(s.open, key)
		}
	}
	return fetched
}
