//go:build linux

package chaos_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func (s *faultRun) serversAreUp() bool { return !s.databaseDown && !s.brokerDown }

// behindBacklog has keys move while their earlier records are not yet applied.
func (f *fault) behindBacklog(move func()) bool {
	if !f.until(f.serversAreUp) {
		return false
	}
	f.orders.produce(f.scene, f.orders.mixed(1+f.random.IntN(1500)))
	move()
	f.orders.produce(f.scene, f.orders.mixed(200))
	return true
}

func changeKeySchema(f *fault) bool { return f.behindBacklog(func() { f.orders.keySchema++ }) }

func addPartition(f *fault) bool {
	m := f.orders
	return f.behindBacklog(func() {
		m.partitions++
		grown, err := f.broker.Admin.UpdatePartitions(f.t.Context(), m.partitions, m.Topic())
		must(f.t, err)
		must(f.t, grown.Error())
		harness.Eventually(f.t, func() error {
			m.broker = f.broker.Redial(f.t)
			ends, err := m.broker.Admin.ListEndOffsets(f.t.Context(), m.Topic())
			if _, served := ends.Lookup(m.Topic(), int32(m.partitions-1)); err == nil && !served {
				return errNotYet
			}
			return errors.Join(err, ends.Error())
		})
	})
}

var errNotYet = errors.New("the new partition is not served yet")

// reset goes to the end, or to a moment that is behind some partitions' positions and may be ahead of others.
func reset(f *fault) bool {
	if !f.until(f.serversAreUp) {
		return false
	}
	m, to := f.orders, "latest"
	positions, _ := f.compareMoving()
	defer m.mayLose(positions)()
	defer m.mayReplay()()
	if f.random.IntN(2) == 0 {
		m.produce(f.scene, m.mixed(500))
	} else {
		back := time.Duration(f.random.Int64N(int64(min(time.Since(m.wholeSince), 5*time.Second))))
		to = time.Now().Add(-back).Add(time.Millisecond).Format(time.RFC3339Nano)
	}
	struck := f.command("offsets", "reset", m.Topic(), "--to", to)
	if f.target.rowsRunAhead {
		f.awaitHeldWrites()
	}
	return struck
}

// awaitHeldWrites outlasts the writes that other faults hold back. Without a fence such a write lands after a reset, and
// can bring a row whose delete the reset has skipped: that is part of the loss.
func (f *fault) awaitHeldWrites() {
	const landingTicks = 20
	holders := slices.DeleteFunc(slices.Clone(f.active), func(other *fault) bool { return other.victim == nil })
	for _, holder := range holders {
		f.until(func() bool { return !slices.Contains(f.active, holder) })
	}
	landed := f.ticks + landingTicks
	f.until(func() bool { return len(holders) == 0 || f.ticks >= landed })
}

// compact has Kafka's cleaner overtake a paused topic, with tombstones that expire at once.
func compact(f *fault) bool {
	if !f.until(f.serversAreUp) {
		return false
	}
	m := f.orders
	positions, _ := f.compareMoving()
	defer m.mayLose(positions)()
	f.command("pause", m.Topic())
	configure := func(policy, segmentMillis string) {
		if !f.until(f.serversAreUp) {
			f.t.Fatal("the servers have not come back")
		}
		f.broker.Configure(f.t, m.Topic(), map[string]string{
			"cleanup.policy": policy, "segment.ms": segmentMillis, "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0",
		})
	}
	configure("compact", "300")
	from := f.broker.EndOffsets(f.t, m.Topic())[harness.Partition{Topic: m.Topic()}]
	m.produce(f.scene, m.mixed(300))
	compacted := f.until(func() bool { return f.ticks%10 == 0 && f.serversAreUp() && f.hasGap(from) })
	configure("delete", "604800000")
	f.last(10) // for a pass of the cleaner that is under way
	m.wholeSince = time.Now()
	f.resumeTopic(m.Topic())
	// The command does nothing until a worker has found the gap.
	for range mostMisses * 4 {
		if !compacted || strings.Contains(f.run("offsets", "accept", m.Topic()).Stdout, "->") {
			return compacted
		}
		f.last(10)
	}
	return false
}

// hasGap reports whether the first partition of the moving table's topic lacks an offset from this one on.
func (f *fault) hasGap(from int64) bool {
	topic := f.orders.Topic()
	client, err := kgo.NewClient(kgo.SeedBrokers(f.broker.Addresses...),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}))
	must(f.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
	defer cancel()
	records := client.PollFetches(ctx).Records()
	return len(records) > 0 && records[len(records)-1].Offset >= from+int64(len(records))
}

// repair may find differences and blocks. What counts is that the comparisons beside it find no row that it has spoilt.
func repair(f *fault) bool {
	const exitDiffers, exitBlocked = 1, 10
	topic := f.orders.Topic()
	if f.random.IntN(4) == 0 {
		topic = f.accounts.Topic()
	}
	result := f.run("verify", "--repair", topic)
	if !slices.Contains([]int{exitDiffers, exitBlocked, exitUnreachable}, result.Code) {
		result.Want(f.t, 0)
	}
	if strings.Contains(result.Stdout+result.Stderr, "could not be resumed") {
		f.resumeTopic(topic)
	}
	compared := strings.Contains(result.Stdout, "keys compared")
	if !compared { // the next try would meet the same outage or block
		f.t.Logf("no key was compared:\n%s", result.Stdout)
		f.until(func() bool {
			return f.serversAreUp() && !slices.ContainsFunc(f.active, func(other *fault) bool { return other.takes == "the operator" })
		})
		// Compaction may have blocked the topic after its fault was over, and leaves older records unproven.
		f.run("offsets", "accept", f.orders.Topic())
		f.last(30)
	}
	return compared
}
