package serial

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// Mark is a serial as it is published. Its name says all of it, so a listing is enough to read it.
type Mark struct {
	Name   string `json:"name"`
	Number int64  `json:"number"`
	// NewestJob is the latest date of any job that the machine had started or ended.
	NewestJob time.Time `json:"newest_job,omitzero"`
}

// Text is what a mark's file holds, for whoever comes across it.
const Text = "This file's name lets the machine notice that its local folder was restored or copied. Leave it here.\n"

var markName = lazyregexp.New(`^(serial-(\d{1,18})-(\d{1,19})-[0-9a-f]{16})-([0-9a-f]{32})$`)

// IsMark reports whether a file's name has the shape of a mark, whoever made it.
func IsMark(name string) bool { return markName.MatchString(name) }

func newMark(number int64, newestJob time.Time, key *signing.Key) (Mark, error) {
	nanoseconds := int64(0)
	if newestJob.After(time.Unix(0, 0)) {
		nanoseconds = newestJob.UnixNano()
	}
	// The random part tells apart two copies of a machine that have reached the same number.
	claim := fmt.Sprintf("serial-%d-%d-%s", number, nanoseconds, letter.NewID())
	tag, err := tagOf(claim, key)
	return Mark{claim + "-" + tag, number, newestJob}, err
}

// tagOf can be worked out only with the private key, so no writer of the storage can make a mark.
func tagOf(claim string, key *signing.Key) (string, error) {
	signature, err := key.Sign(signing.Serials, []byte(claim))
	sum := sha256.Sum256(signature)
	return fmt.Sprintf("%x", sum[:16]), err
}

// parseMark accepts only a mark that was made with the key.
func parseMark(name string, key *signing.Key) (mark Mark, ok bool) {
	parts := markName.FindStringSubmatch(name)
	if parts == nil {
		return Mark{}, false
	}
	if tag, err := tagOf(parts[1], key); err != nil || tag != parts[4] {
		return Mark{}, false
	}
	// The tag shows that newMark wrote these numbers.
	number, _ := strconv.ParseInt(parts[2], 10, 64)
	nanoseconds, _ := strconv.ParseInt(parts[3], 10, 64)
	return Mark{name, number, time.Unix(0, nanoseconds).UTC()}, true
}
