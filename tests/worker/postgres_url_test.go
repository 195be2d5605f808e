package worker_test

import (
	"strconv"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// useParameters has the workers connect with this query in their URL.
func (s postgresScene) useParameters(parameters string) {
	address := parseURL(s.t, s.target.URL)
	address.RawQuery = parameters
	s.config["target.url"] = strconv.Quote(address.String())
}

func TestPostgresHonoursLibpqParameters(t *testing.T) {
	s := newPostgresScene(t)
	i := s.items("items", 1)
	i.insert(0, 0, 2)
	// The host is a folder without a socket, so only hostaddr can lead to the server.
	s.useParameters("host=" + t.TempDir() + "&hostaddr=" + parseURL(t, s.target.URL).Hostname() +
		"&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=20000&gssencmode=disable" +
		"&load_balance_hosts=random&sslcompression=0&ssl_min_protocol_version=TLSv1.3&fallback_application_name=copier")
	s.run()
	s.catchUp()
	i.check()
	const named = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'copier')"
	equal(t, "a session having the name", pgtest.Value[bool](t, s.target.Database, named), true)
}

func TestPostgresRefusesOtherParametersByName(t *testing.T) {
	s := newPostgresScene(t)
	s.items("items", 1).insert(0, 0, 1)
	for name, value := range map[string]string{
		"gssencmode": "require", "sslcrl": "revoked.pem", "oauth_client_secret": private, "replication": "database",
		"keepalives_idle": "soon", "load_balance_hosts": "always", "hostaddr": "localhost",
	} {
		s.useParameters(name + "=" + value)
		lacks(t, s.command("check", "--offline").Want(t, exitUsage, "target.url: the parameter "+name).Stderr, private)
	}
	// Only the server knows its own settings.
	for name, value := range map[string]string{"currentSchema": "public", "work_mem": "plenty"} {
		s.useParameters(name + "=" + value)
		lacks(t, s.command("check").Want(t, exitBlocked, name, "remove it in target.url").Stdout, "fix the table")
	}
}
