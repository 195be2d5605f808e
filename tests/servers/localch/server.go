// Package localch runs throwaway ClickHouse servers for the tests and the benchmark.
//
// A server is `clickhouse local` told to listen, from libchdb, which is installed into the cache, or from the binary at
// $TAILRACE_CLICKHOUSE_BINARY. It merges and keeps its data like any other, but has no system.query_log, refuses CREATE USER and ON
// CLUSTER, and cannot write to Replicated tables, for lack of an interserver port. Neither it nor its folder outlives the
// program that started it. Tests use package chtest.
package localch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/tailrace-cdc/tailrace/tests/servers/chhttp"
	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

// Options says which server to start. The zero value gives ClickHouse's own defaults and no password.
type Options struct {
	Password string // if set, the user is "app" and not "default"
	Config   string // elements of config.xml, such as <macros>...</macros>
	Profile  string // elements of the default profile, such as <async_insert>1</async_insert>
	Parent   string // where the server's folder goes, if not in the system's temporary folder
}

// Server is a throwaway server.
type Server struct {
	HTTPPort, NativePort int

	options Options
	command []string
	dir     *subprocess.Dir
	process *subprocess.Process
}

const serverConfig = `<clickhouse>
	<path>%[1]s/data/</path>
	<users_config>%[1]s/users.xml</users_config>
	<listen_host>127.0.0.1</listen_host>
	<http_port>%d</http_port>
	<tcp_port>%d</tcp_port>
	<logger><console>1</console></logger>
	<log-level>warning</log-level>
	%s
</clickhouse>`

const usersConfig = `<clickhouse><users>%s</users><profiles><default>%s</default>
	<readonly><readonly>1</readonly></readonly></profiles></clickhouse>`

const openUsers = `<default><password/><profile>default</profile></default>`

// The program logs in to itself as "default", without a password. So that user stays, with no right to any data.
const guardedUsers = `
	<default><password/><profile>default</profile><grants>
		<query>GRANT SYSTEM LISTEN ON *.*</query>
		<query>GRANT SELECT ON system.numbers</query>
	</grants></default>
	<app><password_sha256_hex>%x</password_sha256_hex><profile>default</profile></app>`

// The program lives as long as its queries run.
const listenForever = `SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
	SELECT sleep(1) FROM system.numbers SETTINGS max_block_size = 1, max_execution_time = 0, limit = 0, use_query_cache = 0 FORMAT Null`

// Start returns once a new server answers queries. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	command, err := find(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := subprocess.NewDirIn(options.Parent, "tailrace-clickhouse")
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, command: command, dir: dir}
	if err := s.create(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start ClickHouse: %w", err), s.Close())
	}
	return s, nil
}

// URL returns the address of a database on the HTTP port, password included. The database "default" always exists.
func (s *Server) URL(database string) string {
	user := url.User("default")
	if s.options.Password != "" {
		user = url.UserPassword("app", s.options.Password)
	}
	return fmt.Sprintf("clickhouse://%s@127.0.0.1:%d/%s", user, s.HTTPPort, url.PathEscape(database))
}

// Pid returns the id of the server's process.
func (s *Server) Pid() int { return s.process.Pid() }

// Stop kills the server, and keeps its data for [Server.Restart].
func (s *Server) Stop() { s.process.Stop() }

// Restart kills the server if it runs, and starts it again with the same data and ports.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	return s.serve(ctx)
}

// RestartWithUsers stands in for CREATE USER and GRANT. It takes elements of users.xml, which replace those of any
// earlier call and may have the profiles "default" and "readonly".
func (s *Server) RestartWithUsers(ctx context.Context, users string) error {
	if err := s.writeUsers(users); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// Close kills the server and deletes its data.
func (s *Server) Close() error { return s.dir.Remove() }

func (s *Server) create(ctx context.Context) (err error) {
	s.HTTPPort, err = subprocess.FreePort()
	if err != nil {
		return err
	}
	s.NativePort, err = subprocess.FreePort()
	if err != nil {
		return err
	}
	config := fmt.Sprintf(serverConfig, s.dir.Path, s.HTTPPort, s.NativePort, s.options.Config)
	if err := errors.Join(s.writeFile("config.xml", config), s.writeUsers("")); err != nil {
		return err
	}
	return s.serve(ctx)
}

func (s *Server) writeUsers(more string) error {
	users := openUsers
	if s.options.Password != "" {
		users = fmt.Sprintf(guardedUsers, sha256.Sum256([]byte(s.options.Password)))
	}
	return s.writeFile("users.xml", fmt.Sprintf(usersConfig, users+more, s.options.Profile))
}

func (s *Server) writeFile(name, text string) error {
	return os.WriteFile(filepath.Join(s.dir.Path, name), []byte(text), 0o600)
}

func (s *Server) serve(ctx context.Context) error {
	cmd := exec.Command(s.command[0], slices.Concat(s.command[1:], []string{"--config-file=config.xml", "--query=" + listenForever})...)
	// A killed server tidies nothing, so it may write only inside its folder.
	cmd.Env = append(os.Environ(), "HOME="+s.dir.Path, "TMPDIR="+s.dir.Path)
	process, err := s.dir.StartLogged(cmd, "KILL")
	if err != nil {
		return err
	}
	s.process = process
	return s.dir.Await(ctx, process, func(ctx context.Context) error {
		return chhttp.Client(s.URL("default")).Exec(ctx, "SELECT 1")
	})
}
