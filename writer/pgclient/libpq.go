package pgclient

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// pgx sends the server every parameter of a URL that it does not know. This file takes out those that are libpq's own,
// and so are meant for the client.

// unsupported lists the parameters that cannot be honoured, with the values under which they ask for nothing.
var unsupported = map[string][]string{
	"gssencmode": {"disable", "prefer"}, "gssdelegation": {"0"}, "gsslib": {"gssapi"},
	"requiressl": {"0"}, "sslcompression": {"0"}, "sslcrl": nil, "sslcrldir": nil, "sslkeylogfile": nil,
	"requirepeer": nil, "replication": {"0", "false", "off", "no"}, "scram_client_key": nil, "scram_server_key": nil,
	"oauth_issuer": nil, "oauth_client_id": nil, "oauth_client_secret": nil, "oauth_scope": nil,
}

// clientParameters are those of a URL that pgx has left over. They keep the first mistake among them.
type clientParameters struct {
	values map[string]string
	err    error
}

// take returns a parameter, which the server then never sees. As in libpq, an empty one is not set.
func (p *clientParameters) take(name string) string {
	value := p.values[name]
	delete(p.values, name)
	return value
}

// refuse never shows the value, which may be a secret.
func (p *clientParameters) refuse(name, complaint string) {
	if p.err == nil {
		p.err = fmt.Errorf("the parameter %s %s", name, complaint)
	}
}

func (p *clientParameters) takeNumber(name string, otherwise int) int {
	text := p.take(name)
	if text == "" {
		return otherwise
	}
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		p.refuse(name, "must be a whole number, 0 or more")
	}
	return int(number)
}

func (p *clientParameters) takeChoice(name string, choices ...string) string {
	value := p.take(name)
	if value != "" && !slices.Contains(choices, value) {
		p.refuse(name, "must be one of "+strings.Join(choices, ", "))
	}
	return value
}

// honourClientParameters applies libpq's parameters that pgx lacks, and refuses the rest by name.
func honourClientParameters(conn *pgconn.Config) error {
	p := &clientParameters{values: conn.RuntimeParams}
	for _, name := range slices.Sorted(maps.Keys(unsupported)) {
		value := p.take(name)
		if value != "" && !slices.Contains(unsupported[name], value) {
			p.refuse(name, "asks for something that Tailrace does not support; remove it")
		}
	}
	fallbackName := p.take("fallback_application_name")
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = fallbackName
	}
	conn.DialFunc = p.takeDialer(conn.ConnectTimeout).DialContext
	p.limitTLSVersions(conn)
	p.arrangeServers(conn)
	return p.err
}

func (p *clientParameters) takeDialer(timeout time.Duration) *net.Dialer {
	dialer := &net.Dialer{Timeout: timeout, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   p.takeNumber("keepalives", 1) != 0,
		Idle:     time.Duration(p.takeNumber("keepalives_idle", 0)) * time.Second,
		Interval: time.Duration(p.takeNumber("keepalives_interval", 0)) * time.Second,
		Count:    p.takeNumber("keepalives_count", 0),
	}}
	if !dialer.KeepAliveConfig.Enable {
		dialer.KeepAlive = -1
	}
	userTimeoutMillis := p.takeNumber("tcp_user_timeout", 0)
	if userTimeoutMillis > 0 {
		setUserTimeout(dialer, userTimeoutMillis)
	}
	return dialer
}

// limitTLSVersions never goes below TLS 1.2.
func (p *clientParameters) limitTLSVersions(conn *pgconn.Config) {
	versions := map[string]uint16{"TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}
	oldest := versions[p.takeChoice("ssl_min_protocol_version", "TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")]
	newest := versions[p.takeChoice("ssl_max_protocol_version", "TLSv1.2", "TLSv1.3")]
	if newest != 0 && oldest > newest {
		p.refuse("ssl_min_protocol_version", "is above ssl_max_protocol_version")
	}
	for _, attempt := range attempts(conn) {
		if attempt != nil {
			attempt.MinVersion, attempt.MaxVersion = max(oldest, tls.VersionTLS12), newest
		}
	}
}

// server has the ways to connect to one host and port: with TLS, without it, or both.
type server []pgconn.FallbackConfig

func serversOf(conn *pgconn.Config) []server {
	servers := []server{{{Host: conn.Host, Port: conn.Port, TLSConfig: conn.TLSConfig}}}
	for _, way := range conn.Fallbacks {
		last := &servers[len(servers)-1]
		first := (*last)[0]
		if len(*last) == 1 && first.Host == way.Host && first.Port == way.Port && (first.TLSConfig == nil) != (way.TLSConfig == nil) {
			*last = append(*last, *way)
		} else {
			servers = append(servers, server{*way})
		}
	}
	return servers
}

// arrangeServers decides which addresses are tried, and in which order.
func (p *clientParameters) arrangeServers(conn *pgconn.Config) {
	servers := p.applyHostaddr(serversOf(conn))
	if p.takeChoice("load_balance_hosts", "disable", "random") == "random" {
		shuffle(servers)
		lookUp := conn.LookupFunc
		conn.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
			addresses, err := lookUp(ctx, host)
			shuffle(addresses)
			return addresses, err
		}
	}
	ways := slices.Concat(servers...)
	conn.Host, conn.Port, conn.TLSConfig, conn.Fallbacks = ways[0].Host, ways[0].Port, ways[0].TLSConfig, nil
	for i := 1; i < len(ways); i++ {
		conn.Fallbacks = append(conn.Fallbacks, &ways[i])
	}
}

// applyHostaddr applies hostaddr. A host's name stays in its TLS settings, so its certificate must still have that name.
func (p *clientParameters) applyHostaddr(servers []server) []server {
	list := p.take("hostaddr")
	if list == "" {
		return servers
	}
	addresses := strings.Split(list, ",")
	if len(addresses) != len(servers) {
		p.refuse("hostaddr", "must have one address for each host")
		return servers
	}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		_, err := netip.ParseAddr(address)
		if err != nil || isSocketFolder(servers[i][0].Host) {
			p.refuse("hostaddr", "must hold IP addresses, for hosts that are no Unix sockets")
		}
		for way := range servers[i] {
			servers[i][way].Host = address
		}
	}
	return servers
}

func isSocketFolder(host string) bool {
	network, _ := pgconn.NetworkAddress(host, 0)
	return network == "unix"
}

func shuffle[T any](items []T) {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}
