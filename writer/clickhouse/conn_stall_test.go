package clickhouse

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/decode/change"
	"github.com/tailrace-cdc/tailrace/offsets"
	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/writer"
)

// Each request of a worker's life stalls in turn, before its answer or in the middle of it.
func TestStalledRequestEndsWithItsContextAndIsTransient(t *testing.T) {
	address, err := url.Parse(chtest.NewDatabase(t).URL)
	must(t, err)
	upstream := httputil.NewSingleHostReverseProxy(&url.URL{
		Scheme: strings.Replace(address.Scheme, "clickhouse", "http", 1), Host: address.Host,
	})
	var (
		toAnswer atomic.Int32
		expire   atomic.Pointer[context.CancelFunc]
	)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if toAnswer.Add(-1) >= 0 {
			upstream.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		if r.ContentLength%2 == 0 {
			_ = http.NewResponseController(w).Flush()
		}
		(*expire.Load())()
		<-r.Context().Done()
	}))
	defer proxy.Close()
	address.Scheme, address.Host = "clickhouse", proxy.Listener.Addr().String()

	for name, call := range map[string]func(context.Context, *target) error{
		"start": func(ctx context.Context, w *target) error {
			return w.roles().Positions.Start(ctx, map[offsets.Partition]offsets.Position{{Topic: "numbers"}: {}})
		},
		"bind and truncate": func(ctx context.Context, w *target) error {
			if _, err := w.Bind(ctx, numbersRoute, numbersOf(16)); err != nil {
				return err
			}
			return w.truncate(ctx, writer.Truncate{Route: numbersRoute})
		},
	} {
		for answered := int32(0); ; answered++ {
			ctx, cancel := context.WithCancel(t.Context())
			toAnswer.Store(answered)
			expire.Store(&cancel)
			w, ended := newTarget(t, address.String()), make(chan error, 1)
			go func() { ended <- call(ctx, w) }()
			select {
			case err = <-ended:
			case <-time.After(time.Minute):
				t.Fatalf("%s: request %d outlasts its context", name, answered)
			}
			cancel()
			if toAnswer.Load() >= 0 {
				must(t, err)
				break
			}
			if fault, isFault := errors.AsType[*change.Fault](err); err == nil || (isFault && fault.Class != change.Transient) {
				t.Fatalf("%s: request %d ends in %v, want a transient fault", name, answered, err)
			}
		}
	}
}
