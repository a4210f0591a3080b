package jobs

import (
	"fmt"
	"strings"
	"time"
)

const maxWindow = 64 << 10

// window is the latest of what a job has printed.
type window struct {
	// Offset counts the bytes that came before Text.
	Offset int64  `json:"offset"`
	Text   string `json:"text"`
	// Ended is set if no more will come.
	Ended bool `json:"ended,omitempty"`
}

func (w window) end() int64 { return w.Offset + int64(len(w.Text)) }

// progress is how far one job has been followed.
type progress struct {
	// shown counts bytes, those that were left out included. last is the latest of them.
	shown int64
	last  string
	// done is set once there is no more to read, and whole if that is because the end was shown.
	done, whole bool
	asked, read time.Time
}

// advance gives the part of a window that has not been shown.
func (p *progress) advance(w window) (text string) {
	p.read, p.done, p.whole = time.Now(), w.Ended, w.Ended
	switch {
	case w.end() <= p.shown:
		return ""
	case w.Offset <= p.shown:
		p.last = w.Text[p.shown-w.Offset:]
	default:
		p.last = w.Text
		if _, lines, _ := strings.Cut(w.Text, "\n"); lines != "" { // A part of a line could mislead.
			p.last = lines
		}
		text = fmt.Sprintf("[… %d bytes left out …]\n", w.end()-int64(len(p.last))-p.shown)
	}
	p.shown = w.end()
	return text + p.last
}

// conclude takes the rest from all that the job printed, if that goes on from what was shown.
func (p *progress) conclude(all string) string {
	if p.shown <= int64(len(all)) && strings.HasSuffix(all[:p.shown], p.last) {
		return p.advance(window{Text: all, Ended: true})
	}
	p.done = true
	return ""
}
