package preflight

import (
	"context"

	"github.com/tailrace-cdc/tailrace/writer"
)

// adoptTopicIDs adds the topic id to positions that an earlier release stored without one. Otherwise they would also match any
// later topic with the same name.
func (s *Inspection) adoptTopicIDs(ctx context.Context, names []string) error {
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[name] = s.all[name] != nil && len(s.all[name].Logs) > 0
	}
	lacking := map[string]bool{}
	for id, stored := range s.Stored {
		if wanted[id.Topic] && stored.Position.TopicID == [16]byte{} {
			lacking[id.Topic] = true
		}
	}
	for name := range lacking {
		err := s.clients.Target.Positions.Update(ctx, name, func(stored map[int32]writer.Stored) (map[int32]writer.Stored, error) {
			updated := map[int32]writer.Stored{}
			for number, state := range stored {
				if state.Position.TopicID == [16]byte{} {
					state.Position.TopicID = s.all[name].Logs[0].TopicID
					updated[number] = state
				}
			}
			return updated, nil
		})
		if err != nil {
			return err
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return s.read(ctx)
}
