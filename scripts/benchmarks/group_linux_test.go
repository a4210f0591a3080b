package benchmarks_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const (
	groupSize       = 1000
	maxGroupSeconds = 15
)

// BenchmarkGroup sends a job to 1,000 machines and collects their results, over a far S3 server.
// It does so again with a file each way, for which only the send has a target.
func BenchmarkGroup(b *testing.B) {
	program := build(b, "fleet")
	b.Run("output", func(b *testing.B) {
		g := newGroupRun(b, program)
		id := g.send("send-s")
		target(b, g.collect(id, nil).took.Seconds(), maxGroupSeconds, "collect-s")
		g.timed("job", id)
		g.timed("jobs")
		id = g.send("send-again-s")
		report(b, g.timed("cancel", id).took.Seconds(), "cancel-s")
	})
	b.Run("files", func(b *testing.B) {
		g := newGroupRun(b, program)
		write(b, filepath.Join(g.laptop.home, "source"), make([]byte, 1<<20))
		id := g.send("send-s", "--attach", "source")
		report(b, g.collect(id, []byte(shortBody)).took.Seconds(), "collect-s")
		report(b, g.timed("job", id, "--save", "saved").took.Seconds(), "save-s")
		saved, _ := filepath.Glob(filepath.Join(g.laptop.home, "saved", "*", "report.txt"))
		testkit.Equal(b, len(saved), groupSize)
	})
}

// groupRun is a laptop that knows all the machines, and the server through which it reaches them.
type groupRun struct {
	*crowd
	server *server
}

func newGroupRun(b *testing.B, program string) *groupRun {
	g := &groupRun{crowd: newCrowd(b, program)}
	g.growTo(groupSize + 1) // The desktop is not in the group.
	g.catchUp()
	g.serveAnew()
	g.timed("sync")
	return g
}

// serveAnew shows the laptop what was written past the last server.
func (g *groupRun) serveAnew() { g.server = link{"s3", far}.serve(g.b, g.dir) }

func (g *groupRun) timed(args ...string) run {
	g.b.Helper()
	r := g.server.fleet(g.b, g.laptop, args...)
	g.b.Logf("fleet %s: %s, %d requests", args, r.cost(), g.server.requests.Load())
	return r
}

func (g *groupRun) send(unit string, more ...string) (id string) {
	r := g.timed(append([]string{"run", "build", "--to", "machine-*", "--json"}, more...)...)
	target(g.b, r.took.Seconds(), maxGroupSeconds, unit)
	group := decode[fleet.Job](g.b, r)
	testkit.Equal(g.b, group.Counts[fleet.JobPending], groupSize)
	return group.ID
}

// collect gives the cycle that takes in every machine's answer.
func (g *groupRun) collect(id string, file []byte) run {
	g.answer(id, file)
	g.serveAnew()
	cycle := g.timed("sync")
	testkit.Equal(g.b, decode[fleet.Job](g.b, g.laptop.fleet("job", id, "--json")).Counts[fleet.JobSucceeded], groupSize)
	filed, _ := filepath.Glob(g.shared("laptop/inbox/handled/*.md"))
	testkit.Equal(g.b, len(filed), groupSize)
	return cycle
}

// answer does what each machine's cycle and worker would. The file may be nil.
func (g *groupRun) answer(id string, file []byte) {
	key, err := sealing.ParseKey(testkit.ReadFile(g.b, g.laptop.local("keys/age.key")))
	testkit.Must(g.b, err)
	signer := g.desktop.key()
	for _, job := range decode[fleet.Job](g.b, g.laptop.fleet("job", id, "--json")).Jobs {
		h, body := g.status(job, file)
		status, err := letter.Sign(h, body, signer)
		testkit.Must(g.b, err)
		status, err = letter.Seal(status, "laptop", key.PublicKey)
		testkit.Must(g.b, err)
		write(g.b, g.shared("laptop/inbox/"+letter.SealedName(h)), status)
		g.fileLetters(job.Machine)
	}
	g.pulseAt(time.Now())
}

// status is the one that a job's target would write.
func (g *groupRun) status(job fleet.Job, file []byte) (h letter.Header, body string) {
	now := time.Now().UTC().Truncate(time.Second)
	h = letter.Header{
		ID: letter.NewID(), Thread: job.ID, InReplyTo: job.ID, Kind: letter.Status, From: job.Machine, To: []string{"laptop"},
		Created: now, Expires: now.Add(72 * time.Hour), Topic: "succeeded: run build",
	}
	files := "[]"
	if file != nil {
		g.attach(&h, "report.txt", file)
		files = `["report.txt"]`
	}
	report := fmt.Appendf(nil, `{"state":"succeeded","started":%[1]q,"ended":%[1]q,"files":%s,"result":{"exit_code":0,"output":%q}}`, now.Format(time.RFC3339), files, shortBody)
	return h, letter.StatusBody(h, h.Topic, report)
}

// attach puts a small sealed file into the folder of the letter's sender.
func (c *crowd) attach(h *letter.Header, name string, file []byte) {
	key, err := sealing.NewKey()
	testkit.Must(c.b, err)
	a := letter.Attachment{Name: name, Size: int64(len(file)), SHA256: mailbox.Digest(file)}
	h.Attach([]letter.Attachment{a})
	h.ParcelKey = key.Secret()
	stream, err := key.Seal(bytes.NewReader(file))
	testkit.Must(c.b, err)
	sealed, err := io.ReadAll(stream)
	testkit.Must(c.b, err)
	write(c.b, c.shared(h.ParcelFolder()+"/"+h.Parts(a)[0].Name), sealed)
}

// fileLetters moves all of a machine's letters to handled/.
func (c *crowd) fileLetters(name string) {
	handled := c.shared(name + "/inbox/handled")
	testkit.Must(c.b, os.MkdirAll(handled, 0o700))
	letters, _ := filepath.Glob(c.shared(name + "/inbox/*.md"))
	for _, path := range letters {
		testkit.Must(c.b, os.Rename(path, filepath.Join(handled, filepath.Base(path))))
	}
}
