package kafka

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-cdc/tailrace/connector/config"
)

// slowListener's connections send at most 400 KiB a second.
type slowListener struct{ net.Listener }

func (l slowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return slowConn{conn}, err
}

type slowConn struct{ net.Conn }

func (c slowConn) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, 8<<10) {
		time.Sleep(20 * time.Millisecond)
		if _, err := c.Conn.Write(piece); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func TestRecordArrivesThatTakesLongerThanARequestMay(t *testing.T) {
	t.Parallel()
	const topic, valueBytes = "slow", 800 << 10
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic),
		kfake.ListenFn(func(network, address string) (net.Listener, error) {
			listener, err := net.Listen(network, address)
			return slowListener{listener}, err
		}))
	must(t, err)
	defer cluster.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, err)
	defer producer.Close()
	must(t, producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: make([]byte, valueBytes)}).FirstErr())

	ours, err := NewCluster(config.Kafka{Brokers: cluster.ListenAddrs()}, 0)
	must(t, err)
	defer ours.Close()
	options := ours.readOptions(newFetchSizer(1 << 20))
	client, err := kgo.NewClient(append(options, kgo.ConsumeTopics(topic), kgo.RequestTimeoutOverhead(time.Second))...)
	must(t, err)
	defer client.Close()
	fetches := client.PollFetches(ctx)
	must(t, fetches.Err())
	if records := fetches.Records(); len(records) != 1 || len(records[0].Value) != valueBytes {
		t.Errorf("got %d records, and not just the one, whole", len(records))
	}
}

func TestReadEndsWhenIdleOrInterrupted(t *testing.T) {
	const timeout, sent = 10 * time.Second, 30
	for name, c := range map[string]struct {
		interrupt func(net.Conn, time.Time) error
		want      time.Duration
	}{
		"after silence":        {func(net.Conn, time.Time) error { return nil }, sent*time.Second + timeout},
		"when cancelled":       {net.Conn.SetReadDeadline, 15500 * time.Millisecond},
		"when the client ends": {net.Conn.SetDeadline, 15500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				conn, began, sending := &idleTimeoutConn{Conn: near}, time.Now(), make(chan struct{})
				go func() {
					defer close(sending)
					for range sent {
						time.Sleep(time.Second)
						_, _ = far.Write([]byte{0})
					}
				}()
				must(t, conn.SetReadDeadline(began.Add(timeout)))
				time.AfterFunc(15500*time.Millisecond, func() { _ = c.interrupt(conn, time.Now()) })
				_, err := io.Copy(io.Discard, conn)
				if took := time.Since(began); !errors.Is(err, os.ErrDeadlineExceeded) || took != c.want {
					t.Errorf("it ended after %s with %v, and not after %s", took, err, c.want)
				}
				must(t, conn.Close())
				<-sending
			})
		})
	}
}
