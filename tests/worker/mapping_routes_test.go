package worker_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestTopicsShareATableOnlyIfTheConfigSaysSo(t *testing.T) {
	s := newScene(t)
	here := s.items("items", 1)
	there, other := s.items("eu.public.items", 1), s.items("other", 1)
	here.insert(0, 0, 5)
	there.insert(0, 5, 10)
	other.insert(0, 0, 5)
	// Debezium's transaction topic is no rival to a table of that name.
	transaction := s.items("transaction", 1)
	transaction.insert(0, 0, 5)
	s.broker.CreateTopic(t, "shop.transaction", 1)
	s.config["tables"] = fmt.Sprintf("[{topic: shop.transaction, name: %q}]", transaction.table)

	s.blocked(here.Topic(), there.Topic(), "`name`")
	s.wantRows(here.table)
	other.check()
	transaction.check()

	s.config["tables"] = fmt.Sprintf(`[{topic: "*.items", name: %q}]`, here.table)
	s.drain(0)
	for id, name := range there.want {
		here.want[id] = name
	}
	here.check()
}

func TestANewcomerDoesNotStopTheTopicThatFeedsATable(t *testing.T) {
	s := newScene(t)
	here := s.items("items", 1)
	here.insert(0, 0, 5)
	s.drain(0)
	there := s.items("eu.public.items", 1)
	there.insert(0, 100, 105)
	here.insert(0, 5, 10)
	holds(t, finalError(t, s.drain(exitBlocked)), there.Topic()+": ")
	here.check()
}

// secondGroup returns the scene as another consumer group sees it.
func (s scene) secondGroup() *scene {
	s.config = maps.Clone(s.config)
	s.config["kafka.group"], s.config["kafka.start_from"] = harness.UniqueName("second"), "earliest"
	return &s
}

func TestASecondGroupBlocksUntilTheFirstIsForgotten(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	i.insert(0, 5, 10)

	second := s.secondGroup()
	second.command("check").Want(t, exitBlocked, s.config.Group(), "also feeds this table")
	blocked := second.waitEvent(second.run(), "topic blocked", s.config.Group())
	i.without(5, 10).check()
	s.paste(blocked["remedy"])
	second.catchUp()
	i.check()
	s.command("check").Want(t, exitBlocked, second.config.Group())
}

func TestGroupsShareATableThatBothName(t *testing.T) {
	s := newScene(t)
	here, there := s.items("items", 1), s.items("eu.public.items", 1)
	here.insert(0, 0, 5)
	there.insert(0, 5, 10)
	second := s.secondGroup()
	s.config["kafka.topics"], second.config["kafka.topics"] = "["+here.Topic()+"]", "["+there.Topic()+"]"
	s.drain(0)

	named := fmt.Sprintf(`[{topic: "*.items", name: %q}]`, here.table)
	second.config["tables"] = named
	second.blocked(here.Topic(), "give both its name")
	s.config["tables"] = named
	s.drain(0) // with nothing to write
	second.drain(0)
	maps.Copy(here.want, there.want)
	here.check()
}

func TestStartingFromAGroupTakesItsTablesOver(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 5)
	s.drain(0)
	i.insert(0, 5, 10)
	second := s.secondGroup()
	second.config["kafka.start_from"] = "group:" + s.config.Group()
	second.drain(0)
	i.check()
	holds(t, finalError(t, s.drain(exitBlocked)), second.config.Group())
}
