package sandbox

import "io"

// withoutEscapes drops a terminal's colours, cursor moves and links, which many runners print whatever NO_COLOR says.
// A sequence may be split between writes. One that is never ended stops with its line.
type withoutEscapes struct {
	to io.Writer
	in escapePart
}

// escapePart is where in a sequence of ECMA-48 the next byte lies.
type escapePart int

const (
	inText escapePart = iota
	afterEscape
	inControlSequence
	inCommandString
)

func (w *withoutEscapes) Write(data []byte) (int, error) {
	const escape, bell = 0x1b, 0x07
	text := make([]byte, 0, len(data))
	for _, b := range data {
		switch {
		case b == escape:
			w.in = afterEscape
		case w.in == inText, b == '\n':
			text, w.in = append(text, b), inText
		case w.in == afterEscape && b == '[':
			w.in = inControlSequence
		case w.in == afterEscape && b == ']':
			w.in = inCommandString
		case w.in == afterEscape && b >= '0', w.in == inControlSequence && b >= '@', w.in == inCommandString && b == bell:
			w.in = inText
		}
	}
	_, err := w.to.Write(text)
	return len(data), err
}
