package watcher

import (
	"context"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// programOutput shows what a build or a migration prints as progress. It takes whole lines that are already masked.
type programOutput struct {
	excerpt *clip.Buffer
	tell    func(line string)
}

func (o *operation) newOutput(ctx context.Context, service string) programOutput {
	return programOutput{clip.New(4000), func(line string) { o.tell(ctx, "output", service, "%s", line) }}
}

func (p programOutput) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		p.tell(plaintext.Cut(strings.TrimRight(line, "\r\n"), 1000))
	}
	return p.excerpt.Write(lines)
}

// quote adds the output to a failure, after the words at which a published text is cut.
func (p programOutput) quote(err error) error {
	if printed := strings.TrimSpace(p.excerpt.String()); printed != "" {
		return fmt.Errorf("%w\n%s\n%s", err, descriptors.Printed, printed)
	}
	return err
}
