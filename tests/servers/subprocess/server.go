package subprocess

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const startTimeout = 2 * time.Minute

// StartLogged is [Dir.Start] with the output going to the folder's log, which it empties first.
func (d *Dir) StartLogged(cmd *exec.Cmd, stopSignal string) (*Process, error) {
	log, err := os.Create(d.logPath())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	return d.Start(cmd, stopSignal)
}

// WithLog adds the folder's log to an error.
func (d *Dir) WithLog(cause error) error {
	log, err := os.ReadFile(d.logPath())
	return errors.Join(fmt.Errorf("%w\n%s", cause, log), err)
}

func (d *Dir) logPath() string { return filepath.Join(d.Path, "log") }

// Await returns once probe succeeds. It fails, with the log, if the server exits or takes minutes.
func (d *Dir) Await(ctx context.Context, server *Process, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-server.Done():
			return d.WithLog(errors.New("the server exited while starting"))
		case <-ctx.Done():
			return d.WithLog(fmt.Errorf("%w: %w", ctx.Err(), err))
		case <-time.After(20 * time.Millisecond):
		}
	}
}
