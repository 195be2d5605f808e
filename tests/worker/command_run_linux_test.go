package worker_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// openTerminal returns a new pseudo-terminal, and the screen that shows what is written to it.
func openTerminal(t *testing.T) (terminal, screen *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	fd := int(screen.Fd())
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 120}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must(t, err)
	terminal, err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	return terminal, screen
}

func TestDrainShowsProgressOnATerminal(t *testing.T) {
	s := newScene(t)
	s.config["log.level"] = "error"
	i, release := s.heldItems(1)
	i.insert(0, 0, 731)

	terminal, screen := openTerminal(t)
	binary := harness.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "run", "--drain", "-c", s.config.Write(t))
	cmd.Env = []string{"TERM=xterm"}
	cmd.Stdout, cmd.Stderr = terminal, terminal
	must(t, cmd.Start())
	must(t, terminal.Close())

	output := bufio.NewReader(screen)
	for drawn := 0; drawn < 2; {
		line, err := output.ReadString('\r')
		must(t, err)
		lacks(t, line, "\n")
		if strings.Contains(line, "731") {
			drawn++
		}
	}
	release()
	_, _ = io.Copy(io.Discard, output) // It ends in an error, when the worker has gone.
	must(t, cmd.Wait())
	i.check()
}
