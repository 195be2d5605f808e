package monitor

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tailrace-cdc/tailrace/connector/monitor/report"
)

// StuckAfter is far longer than any turn of the worker's loop, which never waits for Kafka or the target.
const StuckAfter = time.Minute

// started is the base for timing turns on the monotonic clock, so that setting the system clock cannot fail a probe.
var started = time.Now()

// Health is the state behind /healthz and /readyz. Neither depends on the target, since restarting the worker would not bring
// that back.
type Health struct {
	// StuckAfter is how long the loop may go without a turn.
	StuckAfter time.Duration

	lastTurnNanos atomic.Int64
	ready         atomic.Bool
	describe      atomic.Pointer[Describer]
}

// Describer returns a worker's own view.
type Describer func(context.Context) (*report.Worker, error)

// SetDescriber sets the function that answers /status.
func (h *Health) SetDescriber(describe Describer) { h.describe.Store(&describe) }

func (h *Health) serveStatus(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), 5*time.Second)
	defer cancel()
	if describe := h.describe.Load(); describe != nil {
		if view, err := (*describe)(ctx); err == nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(view) // a client that has hung up needs no answer
			return
		}
	}
	http.Error(w, "the worker is starting, stopping or stuck", http.StatusServiceUnavailable)
}

// Heartbeat notes that the worker's loop is alive, and whether the worker is a running member of its group.
func (h *Health) Heartbeat(now time.Time, ready bool) {
	h.lastTurnNanos.Store(int64(now.Sub(started)))
	h.ready.Store(ready)
}

func (h *Health) alive() bool {
	return time.Since(started)-time.Duration(h.lastTurnNanos.Load()) < h.StuckAfter
}

func (h *Health) serving() bool { return h.ready.Load() && h.alive() }

// Serve answers /metrics, /healthz, /readyz, /status and, if asked to, /debug/pprof/ until the returned server is closed.
func Serve(listener net.Listener, metrics *Metrics, health *Health, profiling bool) *http.Server {
	health.Heartbeat(time.Now(), false)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(health.alive, "the worker's loop is stuck"))
	mux.Handle("GET /readyz", probe(health.serving, "the worker has not joined its group, or is stopping or stuck"))
	mux.HandleFunc("GET /status", health.serveStatus)
	if profiling {
		mux.HandleFunc("GET /debug/pprof/profile", serveCPUProfile)
		mux.HandleFunc("GET /debug/pprof/{name...}", serveProfile)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends only when it is closed
	return server
}

func probe(passes func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n")) // a client that has hung up needs no answer
	}
}
