package harness

import (
	"slices"
	"strings"
	"testing"
)

// Result is what a command has left behind.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Command runs one command of the binary, such as "check", "--json", to its end.
func Command(t testing.TB, config Config, args ...string) Result {
	t.Helper()
	return Start(t, nil, slices.Concat(args, []string{"-c", config.Write(t)})...).Result(t)
}

// Result waits for the worker's end.
func (w *Worker) Result(t testing.TB) Result {
	t.Helper()
	code := w.Wait(t)
	return Result{Code: code, Stdout: w.Stdout(t), Stderr: w.Log(t)}
}

// Want fails the test unless the command has ended with that exit code, and printed each part on stdout or stderr.
func (r Result) Want(t testing.TB, code int, parts ...string) Result {
	t.Helper()
	output := r.Stdout + r.Stderr
	if r.Code != code {
		t.Fatalf("exit code %d, want %d:\n%s", r.Code, code, output)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Fatalf("the output lacks %q:\n%s", part, output)
		}
	}
	return r
}
