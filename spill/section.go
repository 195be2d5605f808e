package spill

import "io"

// Section is a range of a [Log] that is too large to be read at once. It is valid until the log is closed.
type Section struct {
	log          *Log
	offset, size int64
}

// Section returns size bytes from offset on, which must lie inside the log.
func (l *Log) Section(offset, size int64) Section { return Section{l, offset, size} }

// Size is the number of bytes in the section.
func (s Section) Size() int64 { return s.size }

// WriteTo writes the section a block at a time.
func (s Section) WriteTo(w io.Writer) (written int64, err error) {
	for reader := s.log.NewReader(); written < s.size; {
		part, err := reader.restOfBlock(s.offset + written)
		if err != nil {
			return written, err
		}
		count, err := w.Write(part[:min(int64(len(part)), s.size-written)])
		written += int64(count)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
