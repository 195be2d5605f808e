package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"
)

// writeSeconds is how long the worker's writes have taken so far.
func (w *worker) writeSeconds(ctx context.Context) (float64, error) {
	return w.metric(ctx, "tailrace_flush_duration_seconds_sum")
}

func (w *worker) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+w.address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// profile saves the worker's CPU profile a second at a time, since the length of its run is not known beforehand.
func (w *worker) profile(prefix string) {
	for second := 0; ; second++ {
		select {
		case <-w.process.Done():
			return
		case <-time.After(pollInterval):
		}
		if profile, err := w.get(context.Background(), "/debug/pprof/profile?seconds=1"); err == nil { // it may not listen yet, or no more
			if err := os.WriteFile(fmt.Sprintf("%s_%d.pprof", prefix, second), profile, 0o644); err != nil {
				fmt.Fprintln(os.Stderr, "warning:", err)
			}
		}
	}
}

// metric adds up the series of one name.
func (w *worker) metric(ctx context.Context, name string) (sum float64, err error) {
	metrics, err := w.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	matches := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllSubmatch(metrics, -1)
	if matches == nil {
		return 0, fmt.Errorf("/metrics has no %s", name)
	}
	for _, match := range matches {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}
