package worker_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

func TestCommandsWaitForTheCoordinatorOfANewKafka(t *testing.T) {
	s := newScene(t)
	s.items("items", 1).insert(0, 0, 1)
	var refusalsLeft atomic.Int32
	s.broker.Embedded.ControlKey(kmsg.FindCoordinator.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.broker.Embedded.KeepControl()
		response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		response.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{{Key: s.config.Group(), ErrorCode: kerr.CoordinatorNotAvailable.Code}}
		return response, nil, refusalsLeft.Add(-1) >= 0
	})
	for _, command := range []string{"check", "status"} {
		refusalsLeft.Store(3)
		s.command(command).Want(t, 0)
		equal(t, "whether "+command+" has met every refusal", refusalsLeft.Load() < 0, true)
	}
}

// withOtherTarget returns a deployment that differs only in its target, and the same items there.
func (i *items) withOtherTarget() (*scene, *items) {
	other, there := *i.scene, *i
	other.target, other.config = newTarget(other.t), maps.Clone(other.config)
	other.config["target.url"] = strconv.Quote(other.target.address())
	there.scene, there.table = &other, other.target.table(strings.TrimPrefix(i.Topic(), "shop.public."))
	return &other, &there
}

func (i *items) insertInEach(partitions int32) {
	for partition := range partitions {
		i.insert(partition, int64(len(i.want)), int64(len(i.want)+1))
	}
}

// waitSharing waits until each of the workers has a partition.
func (s *scene) waitSharing(workers ...*harness.Worker) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		for _, w := range workers {
			if _, owns := w.Metric(s.t, "tailrace_lag_records"); !owns {
				return fmt.Errorf("%s has no partition", w)
			}
		}
		return nil
	})
}

func TestSecondTargetInAGroupBlocks(t *testing.T) {
	const cause, remedy = "for another target", "give each target its own kafka.group"
	s := newScene(t)
	i := s.items("items", 4)
	i.insertInEach(4)
	first := s.run()
	s.catchUp()

	other, there := i.withOtherTarget()
	other.command("check").Want(t, exitBlocked, cause, remedy)
	other.command("status").Want(t, exitBlocked, cause, remedy)
	holds(t, finalError(t, other.drain(exitBlocked)), cause, remedy)
	second := other.run()
	other.waitEvent(second, "waiting", cause, remedy)
	other.waitMetric(second, 1, "tailrace_waiting", `server="kafka"`)
	code, _ := second.Get(t, "/readyz")
	equal(t, "the readiness, without which a rollout to a new target would hang", code, http.StatusOK)
	i.insertInEach(4)
	s.catchUp()
	i.check()
	s.command("status").Want(t, 0, "running workers: 1")
	equal(t, "the existence of the second target's state", other.stateExists(), false)

	s.stop(first)
	other.catchUp()
	there.check()
}

// A worker whose target is away cannot tell, and joins. It must give way later.
func TestSecondTargetThatHasJoinedAlreadyBlocks(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 4)
	i.insertInEach(4)
	first := s.run()
	s.catchUp()
	other, there := i.withOtherTarget()
	proxy := other.proxyTarget(relayAll)
	proxy.Away.Store(true)
	second := other.run()
	s.waitSharing(first, second)

	proxy.Away.Store(false)
	other.waitEvent(second, "waiting", "for another target")
	i.insertInEach(4)
	s.catchUp()
	i.check()
	s.stop(first)
	other.catchUp()
	there.check()
}

func TestOneOfTwoTargetsThatStartTogetherGetsEveryRow(t *testing.T) {
	s := newScene(t)
	i := s.items("items", 4)
	i.insertInEach(4)
	other, there := i.withOtherTarget()
	workers := map[*items]*harness.Worker{i: s.run(), there: other.run()}
	harness.Eventually(t, func() error {
		for winner, loser := range map[*items]*items{i: there, there: i} {
			_, status := workers[loser].Get(t, "/status")
			if strings.Contains(status, "for another target") && len(winner.scene.target.rows(winner.table)) == len(i.want) {
				winner.check()
				return nil
			}
		}
		return errors.New("neither worker has given way")
	})
}

func TestGroupIsSharedUnderTwoURLsOfATargetOrForOtherTopics(t *testing.T) {
	s := newScene(t)
	i, apart := s.items("items", 4), s.items("apart", 1)
	s.topics, s.config["kafka.topics"] = []string{i.Topic()}, i.Topic()
	first := s.run()
	s.waitSharing(first)
	other, there := apart.withOtherTarget()
	other.topics, other.config["kafka.topics"] = []string{apart.Topic()}, apart.Topic()
	s.proxyTarget(relayAll)
	s.command("check").Want(t, 0)
	second, third := s.run(), other.run()
	s.waitSharing(first, second, third)

	i.insertInEach(4)
	apart.insertInEach(1)
	s.catchUp()
	other.catchUp()
	i.check()
	there.check()
	s.command("check").Want(t, 0)
	lacks(t, first.Log(t)+second.Log(t)+third.Log(t), "another target")
}
