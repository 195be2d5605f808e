package worker_test

import (
	"encoding/json"
	"maps"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-cdc/tailrace/tests/events"
)

func (s *scene) setCleanupPolicy(policy string, topics ...string) {
	s.t.Helper()
	_, err := s.broker.Admin.AlterTopicConfigs(s.t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: &policy}}, topics...)
	must(s.t, err)
}

func TestCheckMentionsWholeTransactionsWhereTheyWouldWork(t *testing.T) {
	s := newScene(t)
	i, log := s.items("items", 1), events.NewLog("shop")
	const mention = "consistency: transaction"
	s.produce(log.WithoutMetadata(i.Create(item(1, private)))...)
	lacks(t, s.command("check").Want(t, 0).Stdout, mention)

	s.produce(log.Begin().Add(i.Create(item(2, private))))
	if report := s.command("check").Want(t, 0).Stdout; either(true, false) {
		holds(t, report, "note: the events name their transactions", mention)
	} else {
		lacks(t, report, mention)
	}
}

func TestPostgresCheckFindsTheTransactionTopic(t *testing.T) {
	t.Parallel()
	s := newSceneOn(t, newPostgres(t))
	s.config["kafka.topics"], s.config["target.consistency"] = `["shop.public.*"]`, "transaction"
	i, log := s.items("items", 1), events.NewLog("shop")
	const lacksID = "does not name its transaction"

	s.produce(log.Snapshot(i.Read(item(1, private)))...)
	lacks(t, s.command("check").Want(t, 0, "note: shop.transaction does not exist yet", "`provide.transaction.metadata=true`",
		"`topic.creation.transactions.include=shop[.]transaction`", "`topic.creation.transactions.partitions=1`").Stdout, lacksID)

	s.produce(log.WithoutMetadata(i.Create(item(2, private)))...)
	s.command("check").Want(t, 0, "warning: ", lacksID)

	s.broker.CreateTopic(t, log.Topic(), 3)
	s.produce(log.Commit(i.Create(item(3, private)))...)
	s.setCleanupPolicy("compact", log.Topic(), i.Topic())
	s.command("check").Want(t, exitBlocked, "block: shop.transaction has 3 partitions", "block: shop.transaction is compacted",
		"block: shop.public.items is compacted", "--topic shop.public.items --add-config cleanup.policy=delete")

	_, err := s.broker.Admin.DeleteTopic(t.Context(), log.Topic())
	must(t, err)
	s.broker.CreateTopic(t, log.Topic(), 1)
	s.setCleanupPolicy("delete", i.Topic())
	lacks(t, s.command("check").Want(t, 0, "read from shop.transaction").Stdout, lacksID, "half a transaction")
}

func TestPostgresConnectorSettingsForTransactions(t *testing.T) {
	t.Parallel()
	s := newHealSceneOn(newSceneOn(t, newPostgres(t)))
	s.upstream.exec("CREATE TABLE items (id bigint PRIMARY KEY, name text)")
	s.items("items", 1)
	plan := func() map[string]string {
		var printed struct{ Config map[string]string }
		must(t, json.Unmarshal([]byte(s.command("source", "--json").Want(t, 0).Stdout), &printed))
		return printed.Config
	}
	s.config["source.url"] = strconv.Quote(s.upstream.address())
	equal(t, "the setting in table mode", plan()["provide.transaction.metadata"], "")
	s.config["target.consistency"] = "transaction"
	planned := plan()
	equal(t, "the planned partitions", planned["topic.creation.transactions.partitions"], "1")
	delete(s.config, "source.url")
	useWith := func(changes map[string]string) {
		settings := maps.Clone(planned)
		maps.Copy(settings, changes)
		s.settings.Clear()
		for name, value := range settings {
			s.settings.Store(name, value)
		}
	}

	useWith(map[string]string{
		"transforms": "tombstones,shards", "transforms.tombstones.type": "org.apache.kafka.connect.transforms.Filter",
		"transforms.tombstones.predicate": "p", "predicates.p.type": "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone",
		"transforms.shards.type": "io.debezium.transforms.ByLogicalTableRouter", "transforms.shards.topic.regex": `(.*)_shard\d`,
	})
	lacks(t, s.command("check").Want(t, 0, "shop.transaction does not exist yet").Stdout, "warning:", "give the connector")

	useWith(map[string]string{
		"provide.transaction.metadata": "", "topic.transaction": "commits",
		"topic.creation.groups": "all", "topic.creation.all.include": `shop\..*`, "topic.creation.all.partitions": "6",
		"topic.creation.default.cleanup.policy": "compact",
		"transforms":                            "flat,few,route",
		"transforms.flat.type":                  "io.debezium.transforms.ExtractNewRecordState",
		"transforms.few.type":                   "io.debezium.transforms.Filter",
		"transforms.route.type":                 "org.apache.kafka.connect.transforms.RegexRouter", "transforms.route.regex": `shop\.(.*)`,
	})
	s.command("check").Want(t, exitBlocked, "`provide.transaction.metadata=true`", "`topic.transaction=transaction`",
		"will create shop.transaction with 6 partitions", "`topic.creation.groups=transactions,all`",
		"`topic.creation.default.cleanup.policy=delete`", `"flat" flattens`, `"few" can drop events`, `"route" renames shop.transaction`)

	s.broker.CreateTopic(t, "shop.transaction", 1) // so the rules for new topics no longer decide its partitions
	useWith(map[string]string{"topic.creation.groups": "", "topic.creation.default.partitions": "6"})
	lacks(t, s.command("check").Want(t, 0, "read from shop.transaction").Stdout, "warning:")
}
