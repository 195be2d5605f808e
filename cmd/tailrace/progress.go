package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/tailrace-cdc/tailrace/connector"
	"github.com/tailrace-cdc/tailrace/connector/verify"
)

const eraseLine = "\r\x1b[K"

// progressLine keeps one line at the foot of a terminal up to date. What is written to it appears above that line.
type progressLine struct {
	mu       sync.Mutex
	terminal *os.File
	began    time.Time
	text     string
}

func newProgressLine(terminal *os.File) *progressLine {
	return &progressLine{terminal: terminal, began: time.Now()}
}

func (l *progressLine) Write(logged []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := fmt.Fprintf(l.terminal, "%s%s%s", eraseLine, logged, l.text)
	return len(logged), err
}

func (l *progressLine) show(progress connector.Progress) {
	l.set(describe(progress, time.Since(l.began)))
}

func (l *progressLine) set(line string) {
	text := []rune(line)
	// A line that wraps cannot be erased.
	if width, _, err := term.GetSize(int(l.terminal.Fd())); err == nil && width > 0 {
		text = text[:min(len(text), width-1)]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = string(text)
	_, _ = l.terminal.WriteString(eraseLine + l.text) // a lost terminal is no reason to stop replicating
}

func (l *progressLine) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text != "" {
		_, _ = l.terminal.WriteString("\n")
	}
}

func describe(progress connector.Progress, elapsed time.Duration) string {
	state := strings.Join(strings.Fields(progress.State), " ")
	if progress.Total == 0 {
		return state
	}
	done := progress.Total - progress.Lag
	return fmt.Sprintf("%s  %d/%d  %.0f/s  %s", bar(done, progress.Total), done, progress.Total, float64(done)/elapsed.Seconds(), state)
}

func bar(done, total int64) string {
	const width = 20
	filled := int(width * done / total)
	return fmt.Sprintf("[%s%s] %3d%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), 100*done/total)
}

// verifyProgress shows a bar on a terminal. Elsewhere it prints a line when a stage begins, and every few seconds while it lasts.
type verifyProgress struct {
	out    io.Writer
	line   *progressLine // nil unless out is a terminal
	last   verify.Progress
	lastAt time.Time
}

func newVerifyProgress(out io.Writer) *verifyProgress {
	p := &verifyProgress{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		p.line = newProgressLine(file)
	}
	return p
}

func (p *verifyProgress) show(now verify.Progress) {
	interval := 3 * time.Second
	if p.line != nil {
		interval = 100 * time.Millisecond
	}
	if now.Topic == p.last.Topic && now.Stage == p.last.Stage && time.Since(p.lastAt) < interval {
		return
	}
	p.last, p.lastAt = now, time.Now()
	total := max(now.Total, now.Done, 1)
	if p.line != nil {
		p.line.set(fmt.Sprintf("%s  %s: %s", bar(now.Done, total), now.Topic, now.Stage))
		return
	}
	_, _ = fmt.Fprintf(p.out, "%s: %s, %d%%\n", now.Topic, now.Stage, 100*now.Done/total) // a lost terminal is no reason to stop
}

func (p *verifyProgress) erase() {
	if p.line != nil {
		p.line.set("")
	}
}
