// Package stream passes rows to a driver that wants a reader.
package stream

import (
	"bufio"
	"errors"
	"io"
)

// Pipe runs produce and consume side by side, and returns when both are over. The sink keeps its first error, so
// produce need not check each write.
//
// Drivers can return while they are still reading, and hide a reader's error behind the server's. So the stream is
// stopped, produce is waited for until it has let go of the rows, and its error comes first.
func Pipe(produce func(sink *bufio.Writer) error, consume func(io.Reader) error) error {
	source, sink := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(sink, 60<<10)
		err := produce(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		sink.CloseWithError(err)
		produced <- err
	}()
	err := consume(source)
	source.CloseWithError(io.ErrClosedPipe)
	if produceErr := <-produced; produceErr != nil && (err == nil || !errors.Is(produceErr, io.ErrClosedPipe)) {
		return produceErr
	}
	return err
}
