package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"
)

// A usage is what one drain took. All but peakMiB are in seconds.
type usage struct {
	elapsed float64
	// These are of the processors. What is not otherwise accounted for is the database's, and the kernel's on its behalf.
	sink, broker, database, idle float64
	peakMiB                      float64
}

func (u usage) String() string {
	return fmt.Sprintf("%6.2f s; CPU seconds: sink %5.1f, broker %4.1f, database %5.1f, idle %4.1f; peak RSS %4.0f MiB",
		u.elapsed, u.sink, u.broker, u.database, u.idle, u.peakMiB)
}

func measure(sinkPid, brokerPid int, drain func() error) (usage, error) {
	start := time.Now()
	before, beforeErr := readClocks(sinkPid, brokerPid)
	err := drain()
	elapsed := time.Since(start).Seconds()
	after, afterErr := readClocks(sinkPid, brokerPid)
	peakBytes, peakErr := peakRSS(sinkPid)
	u := usage{elapsed: elapsed, sink: after.sink - before.sink, broker: after.broker - before.broker,
		idle: after.idle - before.idle, peakMiB: float64(peakBytes >> 20)}
	u.database = max(elapsed*float64(runtime.NumCPU())-u.sink-u.broker-u.idle-(after.bench-before.bench), 0)
	return u, errors.Join(err, beforeErr, afterErr, peakErr)
}

type clocks struct{ sink, broker, bench, idle float64 }

func readClocks(sinkPid, brokerPid int) (c clocks, err error) {
	for seconds, pid := range map[*float64]int{&c.sink: sinkPid, &c.broker: brokerPid, &c.bench: os.Getpid()} {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return c, err
		}
		stat, err := process.Stat()
		if err != nil {
			return c, err
		}
		*seconds = stat.CPUTime()
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return c, err
	}
	machine, err := proc.Stat()
	c.idle = machine.CPUTotal.Idle + machine.CPUTotal.Iowait + machine.CPUTotal.Steal
	return c, err
}

func peakRSS(pid int) (bytes uint64, err error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return status.VmHWM, err
}

// medianUsage takes the median of each figure by itself.
func medianUsage(runs []usage) usage {
	of := func(figure func(usage) float64) float64 {
		var values []float64
		for _, run := range runs {
			values = append(values, figure(run))
		}
		return median(values)
	}
	return usage{
		elapsed: of(func(u usage) float64 { return u.elapsed }), sink: of(func(u usage) float64 { return u.sink }),
		broker: of(func(u usage) float64 { return u.broker }), database: of(func(u usage) float64 { return u.database }),
		idle: of(func(u usage) float64 { return u.idle }), peakMiB: of(func(u usage) float64 { return u.peakMiB }),
	}
}

func median(values []float64) float64 { return quantile(values, 0.5) }

func quantile(values []float64, share float64) float64 {
	return slices.Sorted(slices.Values(values))[int(float64(len(values))*share)]
}
