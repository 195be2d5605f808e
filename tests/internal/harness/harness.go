// Package harness runs the built binary against real servers, for the black-box suites and the benchmark.
//
// Functions that take a [testing.TB] fail the test and clean up after it. Those that return an error ([StartKafka],
// [StartConnect], [Install]) serve programs too. Databases come from package pgtest. A suite has:
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
// Its files' names begin with their subject:
//
//	tailrace  the binary, its config, its commands and its workers
//	kafka     brokers, Kafka Connect and the JDBC sink
//	source    MySQL, MariaDB, and Debezium's connectors
//	registry  the real Apicurio, and a stand-in
//	network   proxies, PgBouncer and certificates
//	deploy    Helm and Prometheus
package harness

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// Patience bounds every wait. It is generous because only a failing test uses it up.
const Patience = 2 * time.Minute

const pollInterval = 50 * time.Millisecond

var shared struct {
	sync.Mutex
	closers []func() error
}

// Main runs the tests and then stops the servers that they shared.
func Main(m *testing.M) {
	pgtest.Main(m)
	for _, closer := range slices.Backward(shared.closers) {
		if err := closer(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

func closeAtExit(closer func() error) {
	shared.Lock()
	defer shared.Unlock()
	shared.closers = append(shared.closers, closer)
}

// Eventually calls check until it returns nil, and fails the test with its last error if that takes too long.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %s: %v", Patience, err)
		}
		// A slow check is repeated less often, or on a busy machine polling would starve the work that it waits for.
		time.Sleep(min(pollInterval+3*time.Since(began), 10*pollInterval))
	}
}

// UniqueName returns a name that suits a topic, a group or a replication slot, and that no other test or run has.
func UniqueName(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:8])
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lastLines keeps a failure's report readable when a process has logged a lot.
func lastLines(log string, count int) string {
	lines := strings.SplitAfter(log, "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "")
}
