// Package clip keeps the head and tail of output of any length.
package clip

import (
	"fmt"
	"strings"
)

// Buffer is a writer that keeps the first and last bytes of what it is given.
// Mask secrets before they reach it: one that is cut in two can no longer be found.
type Buffer struct {
	half       int
	head, tail []byte
	total      int64
}

// New makes a buffer that keeps limit bytes.
func New(limit int) *Buffer { return &Buffer{half: limit / 2} }

func (b *Buffer) Write(data []byte) (int, error) {
	b.total += int64(len(data))
	n := min(b.half-len(b.head), len(data))
	b.head = append(b.head, data[:n]...)
	b.tail = append(b.tail, data[n:]...)
	if len(b.tail) > 2*b.half {
		b.tail = append(b.tail[:0], b.tail[len(b.tail)-b.half:]...)
	}
	return len(data), nil
}

// Omitted counts the bytes that were not kept.
func (b *Buffer) Omitted() int64 { return max(b.total-2*int64(b.half), 0) }

// String is what was kept, as valid UTF-8, with a line that says how much was not.
func (b *Buffer) String() string {
	gap := ""
	if b.Omitted() > 0 {
		gap = fmt.Sprintf("\n[… %d bytes left out …]\n", b.Omitted())
	}
	return strings.ToValidUTF8(string(b.head)+gap+string(b.tail[max(len(b.tail)-b.half, 0):]), "\ufffd")
}
