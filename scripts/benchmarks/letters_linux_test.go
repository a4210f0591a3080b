package benchmarks_test

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// request is the header of a letter from the desktop to the laptop.
func request(n int) letter.Header {
	id, now := letter.NewID(), time.Now().UTC().Truncate(time.Second)
	return letter.Header{
		ID: id, Thread: id, Kind: letter.Request, From: "desktop", To: []string{"laptop"},
		Created: now, Expires: now.Add(72 * time.Hour), Topic: fmt.Sprint("Build and test branch ", n),
	}
}

// shortBody makes a signed letter of about 1.5 KB.
var shortBody = strings.Repeat("Build it, run the tests, and say what failed.\n", 20)

func (c *crowd) nameOf(h letter.Header) string {
	if c.sealed {
		return letter.SealedName(h)
	}
	return letter.FileName(h)
}

// deliver puts letters in the laptop's inbox in the shared folder, as the desktop would.
func (c *crowd) deliver(count int, body string, header func(n int) letter.Header) (names []string) {
	signer := c.desktop.key()
	key, err := sealing.ParseKey(testkit.ReadFile(c.b, c.laptop.local("keys/age.key")))
	testkit.Must(c.b, err)
	for n := range count {
		h := header(n)
		file, err := letter.Sign(h, body, signer)
		if err == nil && c.sealed {
			file, err = letter.Seal(file, "laptop", key.PublicKey)
		}
		testkit.Must(c.b, err)
		write(c.b, c.shared("laptop/inbox/"+c.nameOf(h)), file)
		names = append(names, c.nameOf(h))
	}
	return names
}

// queue fills the desktop's outbox, as that many sends would while the remote is out of reach.
// The letters are only signed, since they are sealed by the cycle that uploads them.
func (c *crowd) queue(count int) {
	signer := c.desktop.key()
	var queued []mailbox.Sent
	for n := range count {
		h := request(n)
		signed, err := letter.Sign(h, shortBody, signer)
		testkit.Must(c.b, err)
		write(c.b, c.desktop.local("outbox/"+c.nameOf(h)), signed)
		queued = append(queued, mailbox.Sent{
			Header: h, Name: c.nameOf(h), Size: int64(len(signed)),
			Deliveries: []mailbox.Delivery{{To: "laptop", State: mailbox.Queued, Sealed: c.sealed}},
		})
	}
	testkit.Must(c.b, statefile.Format[any](1).Save(c.desktop.local("state/mail.json"), struct {
		Machine string         `json:"machine"`
		Sent    []mailbox.Sent `json:"sent"`
	}{"desktop", queued}))
}

// wantVerified checks the laptop's letters. A count of those that wait would also take in any that it could not open.
func (c *crowd) wantVerified(letters int) {
	status := decode[fleet.Status](c.b, c.laptop.fleet("status", "--json", "--limit", fmt.Sprint(letters)))
	verified := 0
	for _, r := range status.PendingRequests {
		info, err := os.Stat(c.laptop.local("inbox/" + r.Name))
		if r.Verified && r.Sealed == c.sealed && err == nil && info.Size() == r.Bytes {
			verified++
		}
	}
	if verified != letters {
		c.b.Fatalf("%d of %d letters are verified and on disk, with sealed=%t", verified, letters, c.sealed)
	}
}
