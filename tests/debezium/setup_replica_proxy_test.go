package debezium_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/tailrace-cdc/tailrace/tests/servers/chtest"
	"github.com/tailrace-cdc/tailrace/tests/servers/localch"
)

// A replicaStandIn is a proxy that plays one replica, since the tests' ClickHouse cannot replicate. That server can
// attach a Replicated table, which then shows in its catalog but takes no rows. So the proxy sends the statements on such
// a table to a plain one of the same name, in a second database.
type replicaStandIn struct {
	catalog, rows *chtest.Database
	proxyURL      string
	// refusing, if set, is the name of the table whose inserts find no quorum.
	refusing atomic.Pointer[string]

	mu       sync.Mutex
	attached map[string]bool
	requests []chRequest
}

type chRequest struct {
	sql      string
	settings url.Values
}

func newReplicaStandIn(t *testing.T, server *localch.Server) *replicaStandIn {
	t.Helper()
	s := &replicaStandIn{catalog: chtest.NewDatabaseOn(t, server), rows: chtest.NewDatabaseOn(t, server), attached: map[string]bool{}}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", server.HTTPPort)})
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.serve(w, r, forward); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
	t.Cleanup(proxy.Close)
	s.proxyURL = proxy.URL + "/" + s.catalog.Name
	return s
}

var qualifiedName = regexp.MustCompile("`\\w+`\\.`(\\w+)`")

func (s *replicaStandIn) serve(w http.ResponseWriter, r *http.Request, forward http.Handler) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	settings, sql := r.URL.Query(), string(body)
	if settings.Has("query") { // The body is then an insert's rows.
		sql = settings.Get("query")
	}
	s.mu.Lock()
	s.requests = append(s.requests, chRequest{sql, r.URL.Query()})
	redirected := qualifiedName.ReplaceAllStringFunc(sql, func(name string) string {
		if table := qualifiedName.FindStringSubmatch(name)[1]; s.attached[table] {
			return s.rows.Name + "." + table
		}
		return name
	})
	s.mu.Unlock()

	refusing := s.refusing.Load()
	switch {
	case replicatedTable.MatchString(sql):
		return s.create(r.Context(), sql)
	case strings.HasPrefix(sql, "SYSTEM SYNC REPLICA"):
		return nil
	case refusing != nil && strings.HasPrefix(sql, s.insertInto(*refusing)):
		w.Header().Set("X-ClickHouse-Exception-Code", "285")
		http.Error(w, "Code: 285. DB::Exception: Number of alive replicas (1) is less than requested quorum (2/2). (TOO_FEW_LIVE_REPLICAS)",
			http.StatusInternalServerError)
		return nil
	case settings.Has("query"):
		settings.Set("query", redirected)
	default:
		body = []byte(redirected)
	}
	r.URL.RawQuery, r.Body, r.ContentLength, r.TransferEncoding = settings.Encode(),
		io.NopCloser(strings.NewReader(string(body))), int64(len(body)), nil
	forward.ServeHTTP(w, r)
	return nil
}

func (s *replicaStandIn) insertInto(table string) string {
	return "INSERT INTO `" + s.catalog.Name + "`.`" + table + "`"
}

// replicatedTable finds the name, the columns, the path with the replica's name, and the rest.
var replicatedTable = regexp.MustCompile(
	"(?s)^CREATE TABLE (?:IF NOT EXISTS `\\w+`\\.)?`?(\\w+)`? (.*) ENGINE = ReplicatedReplacingMergeTree\\(('.*?', '.*?'), (.*)")

// create stands in for a CREATE TABLE with a Replicated engine.
func (s *replicaStandIn) create(ctx context.Context, statement string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := replicatedTable.FindStringSubmatch(statement)
	if s.attached[m[1]] {
		return nil
	}
	s.attached[m[1]] = true
	return s.catalog.Client().Exec(ctx,
		fmt.Sprintf("CREATE TABLE %s.%s %s ENGINE = ReplacingMergeTree(%s", s.rows.Name, m[1], m[2], m[4]),
		fmt.Sprintf("ATTACH TABLE %s UUID '%s' %s ENGINE = ReplicatedReplacingMergeTree(%s, %s", m[1], uuid.New(), m[2], m[3], m[4]))
}

// requestsWith returns those so far whose statement contains the text.
func (s *replicaStandIn) requestsWith(text string) (found []chRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.Contains(request.sql, text) {
			found = append(found, request)
		}
	}
	return found
}
