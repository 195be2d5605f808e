package pgclient

import (
	"fmt"
	"slices"
	"testing"
)

// An address that lost its host's TLS settings would be reached in plain text, or unverified, and nothing would say so.
func TestHostaddrKeepsTheNameThatIsVerified(t *testing.T) {
	for address, want := range map[string][]string{
		"postgres://a,b:6432/db?hostaddr=127.0.0.1,::1": {"127.0.0.1 5432 a", "::1 6432 b"},
		"postgres://a,a/db?hostaddr=127.0.0.1,::1":      {"127.0.0.1 5432 a", "::1 5432 a"},
		"postgres://a,b/db?hostaddr=,::1":               {"a 5432 a", "::1 5432 b"},
		"postgres://%2Ftmp/db?hostaddr=127.0.0.1":       {"127.0.0.1 5432 127.0.0.1"},
	} {
		config, err := Target.parseURL(address + "&sslmode=verify-full")
		if err != nil {
			t.Fatalf("%s: %v", address, err)
		}
		var got []string
		for _, way := range slices.Concat(serversOf(&config.ConnConfig.Config)...) {
			got = append(got, fmt.Sprint(way.Host, " ", way.Port, " ", way.TLSConfig.ServerName))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s leads to %q, want %q", address, got, want)
		}
	}
}

func TestLoadBalancingTriesEachHostFirstAndTLSBeforePlainText(t *testing.T) {
	firsts := map[string]bool{}
	for range 100 {
		config, err := Target.parseURL("postgres://a,b/db?load_balance_hosts=random&sslmode=prefer")
		if err != nil {
			t.Fatal(err)
		}
		conn := config.ConnConfig
		if conn.TLSConfig == nil || len(conn.Fallbacks) != 3 || conn.Fallbacks[0].Host != conn.Host {
			t.Fatal("a host's ways to connect are no longer together and in order")
		}
		firsts[conn.Host] = true
	}
	if len(firsts) != 2 {
		t.Errorf("only %v is ever tried first", firsts)
	}
}
