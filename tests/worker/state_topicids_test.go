package worker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// newSceneOnKafka has a broker that speaks only what an older release does.
func newSceneOnKafka(t *testing.T, versions *kversion.Versions) *scene {
	s := newScene(t)
	s.broker = harness.FakeKafka(t, kfake.MaxVersions(versions))
	s.config["kafka.brokers"] = harness.NewConfig(s.broker, "")["kafka.brokers"]
	return s
}

func TestKafkaWithoutTopicIDsBlocks(t *testing.T) {
	s := newSceneOnKafka(t, kversion.V2_7_0())
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.command("check").Want(t, exitBlocked, "Kafka 2.8 or newer")
	holds(t, finalError(t, s.drain(exitBlocked)), "no ids", "Kafka 2.8 or newer")
	s.wantRows(i.table)
}

func TestOldestKafkaShowsARecreatedTopic(t *testing.T) {
	s := newSceneOnKafka(t, kversion.V2_8_0())
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	s.recreate(i)
	i.insertAfresh(0, 3, 8)
	holds(t, finalError(t, s.drain(exitBlocked)), "deleted and created again")
	i.without(3, 8).check()
}

// Positions from before Kafka was upgraded have no id.
func TestPositionWithoutATopicIDTakesOne(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 3)
	s.drain(0)
	s.tamper(s.positionsTable(), "topic_id = '00000000-0000-0000-0000-000000000000'", "true")
	s.drain(0)
	s.recreate(i)
	i.insertAfresh(0, 3, 8)
	holds(t, finalError(t, s.drain(exitBlocked)), "deleted and created again")
	i.without(3, 8).check()
}
