package jobs

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const maxOutput = 64 << 10

// CommandResult is how a job's command ended.
type CommandResult struct {
	// ExitCode is -1 if the command was ended, or never started.
	ExitCode int `json:"exit_code"`
	// Output is stdout and stderr together, masked, in UTF-8 and with LF line ends. Of a long one, the middle is left out.
	Output string `json:"output"`
	// OmittedBytes counts what was left out.
	OmittedBytes int64 `json:"omitted_bytes,omitempty"`
	TimedOut     bool  `json:"timed_out,omitempty"`
}

// CommandPrinter is the [Printer] of an order whose result is a [CommandResult].
type CommandPrinter struct{}

// Printed implements [Printer].
func (CommandPrinter) Printed(encoded json.RawMessage) string {
	var result CommandResult
	if json.Unmarshal(encoded, &result) != nil || result.OmittedBytes > 0 {
		return ""
	}
	return result.Output
}

// Capture takes what a command prints, for the job's result and for its followers.
type Capture struct {
	masked, decoded, valid io.WriteCloser
	kept                   *clip.Buffer
}

// NewCapture masks those values, and all that looks like a secret.
func NewCapture(followers io.Writer, hidden []string) *Capture {
	c := &Capture{kept: clip.New(maxOutput)}
	// Decoding checks nothing that follows a UTF-8 byte order mark, and followers count the bytes of valid text.
	c.valid = transform.NewWriter(io.MultiWriter(c.kept, &lineEnds{to: followers}), unicode.UTF8.NewDecoder())
	c.decoded = plaintext.NewWriter(c.valid)
	c.masked = secrets.NewWriter(c.decoded, hidden)
	return c
}

func (c *Capture) Write(data []byte) (int, error) { return c.masked.Write(data) }

// Finish is called once, when the command has ended.
func (c *Capture) Finish(exitCode int) CommandResult {
	_, _, _ = c.masked.Close(), c.decoded.Close(), c.valid.Close() // A clip.Buffer takes everything.
	return CommandResult{ExitCode: exitCode, Output: lineEnd.ReplaceAllString(c.kept.String(), "\n"), OmittedBytes: c.kept.Omitted()}
}

// lineEnd is Windows' own, or the return with which a progress bar starts again.
var lineEnd = lazyregexp.New(`\r+\n?`)

// lineEnds is [lineEnd] for a stream.
type lineEnds struct {
	to io.Writer
	// afterReturn is set if the last write ended within a line end.
	afterReturn bool
}

func (l *lineEnds) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	text := string(data)
	if l.afterReturn {
		text = strings.TrimPrefix(strings.TrimLeft(text, "\r"), "\n")
	}
	l.afterReturn = bytes.HasSuffix(data, []byte("\r"))
	_, err := io.WriteString(l.to, lineEnd.ReplaceAllString(text, "\n"))
	return len(data), err
}
