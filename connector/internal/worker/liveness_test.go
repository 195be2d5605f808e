package worker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tailrace-cdc/tailrace/connector/backends"
	"github.com/tailrace-cdc/tailrace/connector/clients"
	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/internal/worker/observer"
	"github.com/tailrace-cdc/tailrace/connector/monitor"
	"github.com/tailrace-cdc/tailrace/connector/preflight"
	"github.com/tailrace-cdc/tailrace/spill"
)

// This is no black-box test only because the binary allows a stuck loop a whole minute.
func TestProbesFailWhileTheLoopIsStuck(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "shop.public.items"))
	must(err)
	defer cluster.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	// The target is down throughout: its socket's folder is empty.
	path := filepath.Join(t.TempDir(), "tailrace.yaml")
	const configText = "kafka: {brokers: [%q], group: g, topics: [shop.public.items]}\ntarget: {url: \"postgres:///replica?host=%s\"}\n"
	must(os.WriteFile(path, fmt.Appendf(nil, configText, cluster.ListenAddrs()[0], t.TempDir()), 0o600))
	settings, err := config.Load(path)
	must(err)
	log := slog.New(slog.DiscardHandler)
	servers, err := clients.Open(settings, backends.Opener{Log: log})
	must(err)
	defer servers.Close()

	var gate sync.RWMutex
	store := spill.NewStore(t.TempDir(), 0)
	setup := Options{
		Clients: servers, Checker: preflight.New(servers), Spill: store, Log: log,
		Metrics: monitor.NewMetrics("", store), Health: &monitor.Health{StuckAfter: time.Second},
		Progress: func(observer.Progress) {
			gate.RLock()
			defer gate.RUnlock()
		},
	}
	defer monitor.Serve(listener, setup.Metrics, setup.Health, false).Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, setup) }()

	waitForProbes := func(want int) {
		t.Helper()
		for _, path := range []string{"/readyz", "/healthz"} {
			for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
				response, err := http.Get("http://" + listener.Addr().String() + path)
				must(err)
				must(response.Body.Close())
				if response.StatusCode == want {
					break
				}
				if time.Now().After(deadline) {
					t.Fatalf("%s gives %d, want %d", path, response.StatusCode, want)
				}
			}
		}
	}
	waitForProbes(http.StatusOK)
	gate.Lock()
	waitForProbes(http.StatusServiceUnavailable)
	gate.Unlock()
	waitForProbes(http.StatusOK)
	stop()
	must(<-ended)
}
