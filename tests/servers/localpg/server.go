// Package localpg runs throwaway PostgreSQL servers for the demo, the tests and the benchmark.
//
// [Find] locates or installs the programs. [Start] makes a cluster in a temporary folder and serves it on a free
// loopback port. Neither the server nor its folder outlives the program that started it. Tests use package pgtest.
package localpg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

// Options says which server to start. The zero value gives any supported version with PostgreSQL's own defaults.
type Options struct {
	Version  int               // major version; 0 takes any, by default the newest
	Settings map[string]string // as in postgresql.conf
	Parent   string            // where the server's folder goes, if not in the system's temporary folder
	// Extensions names conda-forge's packages, such as postgis. With any, the server always comes from there.
	Extensions []string
	// Primary, if set, makes the server a streaming standby of that one.
	Primary *Server
}

func (o Options) programs(ctx context.Context) (Programs, error) {
	if o.Primary != nil {
		return o.Primary.Programs, nil
	}
	if len(o.Extensions) > 0 {
		return installFromConda(ctx, o.Version, o.Extensions)
	}
	return Find(ctx, o.Version)
}

// Server is a throwaway server. Its superuser is postgres, and it asks nobody for a password.
type Server struct {
	Programs Programs
	Port     int

	settings   map[string]string
	dir        *subprocess.Dir
	owner      *syscall.Credential // nil for the current user
	postmaster *subprocess.Process
}

// Start creates a cluster and returns once its server accepts connections. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	programs, err := options.programs(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := subprocess.NewDirIn(options.Parent, "tailrace-postgres")
	if err != nil {
		return nil, err
	}
	s := &Server{Programs: programs, dir: dir, settings: map[string]string{
		"listen_addresses":        "127.0.0.1",
		"unix_socket_directories": "",
	}}
	if options.Primary != nil {
		maps.Copy(s.settings, options.Primary.settings) // a standby needs limits as high as its primary's
	}
	maps.Copy(s.settings, options.Settings)
	if err := s.create(ctx, options.Primary); err != nil {
		return nil, errors.Join(fmt.Errorf("start PostgreSQL %d: %w", programs.Version, err), s.Close())
	}
	return s, nil
}

// URL returns the superuser's address for a database. The database "postgres" always exists.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/%s?sslmode=disable", s.Port, database)
}

// Pid returns the id of the server's main process.
func (s *Server) Pid() int { return s.postmaster.Pid() }

// Stop ends the server as a crash would, and keeps its data for [Server.Restart].
func (s *Server) Stop() { s.postmaster.Stop() }

// Restart stops the server if it runs, and starts it again with the same data and port.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	return s.serve(ctx)
}

// Close stops the server and deletes its data.
func (s *Server) Close() error { return s.dir.Remove() }

func (s *Server) create(ctx context.Context, primary *Server) (err error) {
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		s.owner, err = nobody()
		if err != nil {
			return err
		}
		if err := os.Chown(s.dir.Path, int(s.owner.Uid), int(s.owner.Gid)); err != nil {
			return err
		}
	}
	command := []string{"initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"}
	if primary != nil {
		command = []string{"pg_basebackup", "--dbname", primary.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast"}
	}
	creation, err := s.spawn(ctx, command[0], append(command[1:], "-D", "data", "--no-sync")...)
	if err != nil {
		return err
	}
	if err := creation.Wait(); err != nil {
		return s.dir.WithLog(fmt.Errorf("%s: %w", command[0], err))
	}
	s.Port, err = subprocess.FreePort()
	if err != nil {
		return err
	}
	return s.serve(ctx)
}

func (s *Server) serve(ctx context.Context) error {
	args := []string{"-D", "data", "-p", strconv.Itoa(s.Port)}
	for name, value := range s.settings {
		args = append(args, "-c", name+"="+value)
	}
	postmaster, err := s.spawn(context.WithoutCancel(ctx), "postgres", args...)
	if err != nil {
		return err
	}
	s.postmaster = postmaster
	return s.dir.Await(ctx, postmaster, func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, s.URL("postgres"))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}

func (s *Server) spawn(ctx context.Context, program string, args ...string) (*subprocess.Process, error) {
	cmd := s.Programs.Command(ctx, program, args...)
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	// SIGQUIT is PostgreSQL's immediate shutdown. Unlike SIGKILL it frees the shared memory.
	process, err := s.dir.StartLogged(cmd, "QUIT")
	if s.owner != nil && errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; root runs PostgreSQL as nobody, who must be able to reach its programs and %s: "+
			"point TAILRACE_CACHE and TMPDIR at folders open to all", err, s.dir.Path)
	}
	return process, err
}

func nobody() (*syscall.Credential, error) {
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("%w; create that user, or do not run as root", err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
