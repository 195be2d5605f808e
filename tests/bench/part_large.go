package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
)

const largePeakBytes = 2 << 30

// large kills a worker in the middle of writing each blob, and has another write it.
func large(ctx context.Context, r *rig, o options) error {
	registry := harness.StartRegistry(nil) // a new one, whose first id is 1
	defer registry.Close()
	registry.Register("blobs-value", blobAvroSchema)

	fmt.Printf("\n  %-12s %10s %12s  %-11s %8s %13s %14s\n", "value", "record MiB", "in Kafka MiB",
		"target", "seconds", "peak RSS MiB", "RSS afterwards")
	for _, b := range o.blobs {
		if err := b.replicate(ctx, *r, o.targets, registry.URL); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return nil
}

// replicate starts a Kafka for this blob alone: one that has served several such records can refuse the next.
func (b blob) replicate(ctx context.Context, r rig, targets []target, registryURL string) (err error) {
	limit := strconv.Itoa(kafkaLimitBytes)
	r.kafka, err = harness.StartKafka(ctx, harness.KafkaOptions{
		JVMFlags: []string{"-Xmx3g"}, Settings: map[string]string{"message.max.bytes": limit, "socket.request.max.bytes": limit},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.kafka.Close()) }()
	r.admin, err = kadm.NewOptClient(kgo.SeedBrokers(r.kafka.Address))
	if err != nil {
		return err
	}
	defer r.admin.Close()
	filled, err := b.fill(ctx, &r)
	if err != nil {
		return fmt.Errorf("fill the topic: %w", err)
	}
	debug.FreeOSMemory() // the producer's copies
	for _, t := range targets {
		run := blobRun{filledBlob: filled, rig: &r, registryURL: registryURL}
		if err := run.into(ctx, t); err != nil {
			return fmt.Errorf("into %s: %w", t.name, err)
		}
	}
	return nil
}

// A blobRun is one blob's way into one database.
type blobRun struct {
	filledBlob
	rig         *rig
	registryURL string
	db          database
	spill       *subprocess.Dir
	peakBytes   uint64
}

func (run *blobRun) into(ctx context.Context, t target) (err error) {
	run.spill, err = subprocess.NewDir("tailrace-spill")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.spill.Remove()) }()
	run.db, err = t.create(ctx, run.rig, oneTable)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.db.drop(ctx)) }()
	if err := run.killInMidWrite(ctx); err != nil {
		return err
	}
	took, afterBytes, err := run.finish(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("  %-12s %10d %12d  %-11s %8.1f %13d %14d\n", run.name, run.recordBytes>>20, run.batchBytes>>20,
		t.name, took.Seconds(), run.peakBytes>>20, afterBytes>>20)
	if got, err := run.db.blobRows(ctx, run.content == jsonLines); err != nil || got != strings.Join(run.want, ",") {
		return errors.Join(fmt.Errorf("the table holds %q, and not %q", got, run.want), err)
	}
	if run.peakBytes > largePeakBytes {
		return errors.New("the worker took more than 2 GiB")
	}
	return nil
}

func (run *blobRun) start(targetURL string) (*worker, error) {
	const config = `
kafka: {brokers: [%q], group: %q, topics: [%q], session_timeout: 6s}
target: {url: %q}
schema_registry: {url: %q}
spill: {directory: %q}
http: {listen: "127.0.0.1:0"}
`
	dir, err := subprocess.NewDir("tailrace-worker")
	if err != nil {
		return nil, err
	}
	w := &worker{dir: dir}
	text := fmt.Appendf(nil, config, run.rig.kafka.Address, run.db.name(), run.table().Topic(), targetURL, run.registryURL, run.spill.Path)
	if err := w.start(run.rig.binary, text); err != nil {
		return nil, errors.Join(err, dir.Remove())
	}
	return w, nil
}

// measure notes a worker's peak, and returns its RSS now.
func (run *blobRun) measure(w *worker) (rssBytes uint64, err error) {
	process, err := procfs.NewProc(w.pid())
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	run.peakBytes = max(run.peakBytes, status.VmHWM)
	return status.VmRSS, err
}

func (run *blobRun) killInMidWrite(ctx context.Context) (err error) {
	proxy, err := harness.StartLimitingProxy(run.db.url(), int64(run.mib)<<20/2)
	if err != nil {
		return err
	}
	defer proxy.Close()
	w, err := run.start(proxy.URL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.dir.Remove()) }()
	if err := await(ctx, w, "half of the write", pollInterval, func() (bool, error) { return proxy.Reached(), nil }); err != nil {
		return err
	}
	process, _ := procfs.NewProc(w.pid()) // if it is gone, the next calls say so
	open, openErr := process.FileDescriptorTargets()
	_, measureErr := run.measure(w)
	w.process.Stop()
	left, readErr := os.ReadDir(run.spill.Path)
	if !slices.ContainsFunc(open, func(path string) bool { return strings.HasPrefix(path, run.spill.Path) }) || len(left) > 0 {
		err = fmt.Errorf("the killed worker had %q open, and has left %v", open, left)
	}
	return errors.Join(err, openErr, measureErr, readErr)
}

// finish times a worker from when it has its partition. It returns the RSS once that is back under the default `memory`.
func (run *blobRun) finish(ctx context.Context) (took time.Duration, afterBytes uint64, err error) {
	w, err := run.start(run.db.url())
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, w.stop(ctx)) }()
	err = await(ctx, w, "the partition", pollInterval, func() (bool, error) {
		log, err := os.ReadFile(w.logPath())
		return strings.Contains(string(log), "partitions assigned"), err
	})
	began := time.Now()
	if err := errors.Join(err, awaitCommitted(ctx, run.rig, w, run.db, run.records)); err != nil {
		return 0, 0, err
	}
	took = time.Since(began)
	soon, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	err = await(soon, w, "the memory to come back", time.Second, func() (back bool, err error) {
		afterBytes, err = run.measure(w)
		return afterBytes < defaultMemoryBytes, err
	})
	return took, afterBytes, err
}

func (db postgresDatabase) blobRows(ctx context.Context, isText bool) (rows string, err error) {
	body := "body"
	if isText {
		body = "convert_to(body, 'UTF8')"
	}
	err = db.QueryRow(ctx,
		"SELECT string_agg(concat_ws(' ', id, encode(sha256("+body+"), 'hex'), note, n), ',' ORDER BY id) FROM blobs").Scan(&rows)
	return rows, err
}

func (db clickHouseDatabase) blobRows(ctx context.Context, _ bool) (string, error) {
	return db.Text(ctx,
		"SELECT arrayStringConcat(arraySort(groupArray(concatWithSeparator(' ', id, lower(hex(SHA256(body))), note, n))), ',') FROM blobs FINAL")
}
