//go:build unix

package rolloutbench

import (
	"fmt"
	"strings"
)

// The list prices of docs/performance.md, in dollars.
const (
	perListingOrUpload = 0.005 / 1000
	perOtherRequest    = 0.0004 / 1000
	perByte            = 0.09 / 1e9
)

// cost is requests by how S3 prices them, and the bytes of their answers. Only a mean or an estimate has fractions.
type cost struct{ listings, uploads, others, bytes float64 }

func (c cost) plus(d cost) cost {
	return cost{c.listings + d.listings, c.uploads + d.uploads, c.others + d.others, c.bytes + d.bytes}
}

func (c cost) times(n float64) cost {
	return cost{c.listings * n, c.uploads * n, c.others * n, c.bytes * n}
}

func (c cost) requests() float64 { return c.listings + c.uploads + c.others }

func (c cost) dollars() float64 {
	return (c.listings+c.uploads)*perListingOrUpload + c.others*perOtherRequest
}

func (c cost) String() string {
	return fmt.Sprintf("%9.0f requests (%.0f listings, %.0f uploads, %.0f others) $%.4f; %.1f MB out $%.4f",
		c.requests(), c.listings, c.uploads, c.others, c.dollars(), c.bytes/1e6, c.bytes*perByte)
}

// purpose is what a target makes a request for.
type purpose int

const (
	// ownWork is a quiet cycle's requests, and those that take the machine's job, answer it and publish its descriptor.
	ownWork purpose = iota
	waveLists
	verdictReads
	emptyLooks
	descriptorReads
	receiptListings
	inboxLooks
	purposes
)

func (p purpose) String() string {
	return [purposes]string{
		"own job", "lists of waves", "reads of verdicts", "looks that find no verdict",
		"others' descriptors", "listing own receipts", "looks at the sender's inbox",
	}[p]
}

// purposeOf takes a path in the shared folder, which for a listing ends in a slash.
func purposeOf(machine, name string, isRead, found bool) purpose {
	owner, rest, _ := strings.Cut(name, "/")
	switch {
	case owner == machine && rest == "receipts/":
		return receiptListings
	case owner == machine || owner == ".pulse" || rest == "" || !isRead:
		return ownWork
	case strings.HasSuffix(rest, ".wave"):
		return waveLists
	case strings.HasSuffix(rest, ".verdict") && found:
		return verdictReads
	case strings.HasPrefix(rest, "receipts/"):
		return emptyLooks
	case rest == "inbox/" || strings.HasPrefix(rest, "inbox/handled/"):
		return inboxLooks
	case strings.HasPrefix(rest, "inbox/"):
		return ownWork // It checks an upload.
	}
	return descriptorReads
}

type tally [purposes]cost

func (t tally) plus(u tally) tally {
	for p := range t {
		t[p] = t[p].plus(u[p])
	}
	return t
}

// beyond takes a quiet cycle's requests off. The bytes of the machine's own work go too, since they are nearly all those of its listings.
func (t tally) beyond(quiet cost) tally {
	t[ownWork] = t[ownWork].plus(quiet.times(-1))
	t[ownWork].bytes = 0
	return t
}

func (t tally) total() (sum cost) {
	for _, c := range t {
		sum = sum.plus(c)
	}
	return sum
}
