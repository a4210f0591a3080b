package benchmarks_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// crowd is a shared folder on disk with two real machines, to which the benchmarks add
// by the thousand what would take too long to make with commands.
type crowd struct {
	b               *testing.B
	dir             string
	desktop, laptop machine
	others          []string // besides the laptop
}

func build(b *testing.B, program string) (path string) {
	bin := b.TempDir()
	finish(b, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "../../cmd/"+program))
	return filepath.Join(bin, program)
}

func newCrowd(b *testing.B, program string) *crowd {
	c := &crowd{b, filepath.Join(b.TempDir(), "bucket"), machine{b, program, b.TempDir()}, machine{b, program, b.TempDir()}, []string{"desktop"}}
	testkit.Must(b, os.Mkdir(c.dir, 0o700))
	c.desktop.fleet("init", "--remote", c.dir+"/", "--machine", "desktop")
	c.laptop.fleet("init", "--remote", c.dir+"/", "--machine", "laptop")
	c.desktop.fleet("sync")
	return c
}

const sharedFolder = "agent-coordination"

func (c *crowd) shared(name string) string { return filepath.Join(c.dir, sharedFolder, name) }

func (m machine) local(name string) string { return filepath.Join(m.home, ".agent-coordination", name) }

func (m machine) key() *signing.Key {
	key, err := signing.LoadOrCreate(m.local("keys/id_ed25519"))
	testkit.Must(m.b, err)
	return key
}

func write(b *testing.B, path string, data []byte) {
	testkit.Must(b, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(b, os.WriteFile(path, data, 0o600))
}

// growTo adds machines until the laptop has that many others.
func (c *crowd) growTo(others int) {
	key := c.desktop.key()
	for len(c.others) < others {
		c.add(fmt.Sprintf("machine-%d", len(c.others)), key, nil)
	}
}

// add writes a machine's folder and its pulse. The roster is nil for one that is no member.
func (c *crowd) add(name string, key *signing.Key, roster *descriptors.Roster) {
	page := []byte(strings.Repeat("It can build and test.\n", 20))
	descriptor, err := descriptors.Machine{
		Name: name, Key: key.Public(), Published: time.Now().UTC().Truncate(time.Second), Host: name, OS: "linux", Arch: "amd64", Version: "1.0.0",
		CapabilitiesSHA256: mailbox.Digest(page), InventorySHA256: mailbox.Digest(page), CycleSeconds: 3600, Roster: roster,
	}.Sign(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
	testkit.Must(c.b, err)
	heartbeat := []byte(time.Now().UTC().Format(time.RFC3339) + "\n")
	write(c.b, c.shared(name+"/"+mailbox.CapabilitiesFile), page)
	write(c.b, c.shared(name+"/"+mailbox.InventoryFile), page)
	write(c.b, c.shared(name+"/"+mailbox.DescriptorFile), descriptor)
	write(c.b, c.shared(name+"/"+mailbox.HeartbeatFile), heartbeat)
	write(c.b, c.shared(".pulse/"+name+"."+mailbox.Digest(descriptor)), heartbeat)
	testkit.Must(c.b, os.Mkdir(c.shared(name+"/inbox"), 0o700))
	c.others = append(c.others, name)
}

// pulseAt makes it look as if every other machine had last run then.
func (c *crowd) pulseAt(at time.Time) {
	pulses, err := filepath.Glob(c.shared(".pulse/[dm]*"))
	testkit.Must(c.b, err)
	for _, pulse := range pulses {
		testkit.Must(c.b, os.Chtimes(pulse, at, at))
	}
}

// request is the header of a letter from the desktop to the laptop.
func request(n int) letter.Header {
	id, now := letter.NewID(), time.Now().UTC().Truncate(time.Second)
	return letter.Header{
		ID: id, Thread: id, Kind: letter.Request, From: "desktop", To: []string{"laptop"},
		Created: now, Expires: now.Add(72 * time.Hour), Topic: fmt.Sprint("Build and test branch ", n),
	}
}

// seal writes signed letters of about 1.5 KB into dir, and gives them as their sender would queue them.
func (c *crowd) seal(dir string, count int, header func(n int) letter.Header) (queued []mailbox.Sent) {
	return c.sealWith(strings.Repeat("Build it, run the tests, and say what failed.\n", 20), dir, count, header)
}

func (c *crowd) sealWith(body, dir string, count int, header func(n int) letter.Header) (queued []mailbox.Sent) {
	key := c.desktop.key()
	for n := range count {
		h := header(n)
		sealed, err := letter.Sign(h, body, key)
		testkit.Must(c.b, err)
		write(c.b, filepath.Join(dir, letter.FileName(h)), sealed)
		queued = append(queued, mailbox.Sent{
			Header: h, Name: letter.FileName(h), Size: int64(len(sealed)),
			Deliveries: []mailbox.Delivery{{To: "laptop", State: mailbox.Queued}},
		})
	}
	return queued
}
