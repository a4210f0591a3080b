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
	"github.com/fleetpost/fleetpost/mailbox/sealing"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// crowd is a shared folder on disk with two real machines, to which the benchmarks add
// by the thousand what would take too long to make with commands.
type crowd struct {
	b               *testing.B
	dir             string
	desktop, laptop machine
	others          []string // besides the laptop
	sealed          bool     // unless every machine has SEAL=off
}

func build(b *testing.B, program string) (path string) {
	bin := b.TempDir()
	finish(b, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "../../cmd/"+program))
	return filepath.Join(bin, program)
}

func newCrowd(b *testing.B, program string) *crowd {
	c := &crowd{b, filepath.Join(b.TempDir(), "bucket"), machine{b, program, b.TempDir()}, machine{b, program, b.TempDir()}, []string{"desktop"}, true}
	testkit.Must(b, os.Mkdir(c.dir, 0o700))
	c.desktop.fleet("init", "--remote", c.dir+"/", "--machine", "desktop")
	c.laptop.fleet("init", "--remote", c.dir+"/", "--machine", "laptop")
	c.desktop.fleet("sync")
	return c
}

// newPlainCrowd has SEAL=off on every machine.
func newPlainCrowd(b *testing.B, program string) *crowd {
	c := newCrowd(b, program)
	c.sealed = false
	c.desktop.configure("SEAL=off")
	c.laptop.configure("SEAL=off")
	for _, m := range []machine{c.desktop, c.laptop, c.desktop} {
		m.fleet("sync")
	}
	return c
}

// configure adds lines to the machine's settings.
func (m machine) configure(lines ...string) {
	config := filepath.Join(m.home, ".fleetpost", "config.env")
	write(m.b, config, []byte(testkit.ReadFile(m.b, config)+"\n"+strings.Join(lines, "\n")+"\n"))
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
	var sealingKey string
	if c.sealed {
		own, err := sealing.NewKey()
		testkit.Must(c.b, err)
		sealingKey = own.String()
	}
	descriptor, err := descriptors.Machine{
		Name: name, Key: key.Public(), SealingKey: sealingKey, Published: time.Now().UTC().Truncate(time.Second), Host: name, OS: "linux", Arch: "amd64", Version: "1.0.0",
		CapabilitiesSHA256: mailbox.Digest(page), InventorySHA256: mailbox.Digest(page), CycleSeconds: 3600, Roster: roster,
		Actions: []descriptors.Action{{Name: "build"}}, Features: descriptors.Features(),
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
