package mailbox

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// Takes is the kind of mail that may go to a machine.
type Takes int

// Nothing goes plain unless it is known that it may.
const (
	Undecided Takes = iota
	SealedMail
	PlainMail
	// BareMail is only the letters that hold nothing private.
	BareMail
)

// Sealing says how letters go to one machine.
type Sealing struct {
	Takes Takes
	// Key is the last that it published, if any. It still has that key when it has asked for plain mail.
	Key *sealing.PublicKey
	// Why is the reason for anything but SealedMail, as a clause that names the machine.
	Why string
}

// Sealings finds out how letters go to a machine now. It may be called concurrently, and fails only in an outage.
type Sealings func(ctx context.Context, v *Visit, machine string) (Sealing, error)

// route is how one letter goes to one recipient: sealed to a key, or plain. With neither it waits.
type route struct {
	key   *sealing.PublicKey
	plain bool
	why   string
}

func (r route) waits() bool { return r.key == nil && !r.plain }

// ask learns how letters go to the recipients of these transitions. It asks once for each.
func (c *courier) ask(ctx context.Context, transitions []*transition) error {
	unasked := make(map[string]bool)
	for _, t := range transitions {
		if _, asked := c.answers[t.before.To]; !asked {
			unasked[t.before.To] = true
		}
	}
	names := slices.Collect(maps.Keys(unasked))
	answers := make([]Sealing, len(names))
	if err := parallel.Each(c.visit.Parallel(), names, func(i int, name string) (err error) {
		answers[i], err = c.sealings(ctx, c.visit, name)
		return err
	}); err != nil {
		return err
	}
	for i, name := range names {
		c.answers[name] = answers[i]
	}
	return nil
}

// route follows what [courier.ask] has learnt.
func (c *courier) route(t *transition) route {
	s, neverPlain := c.answers[t.before.To], t.before.neverPlain()
	switch {
	case s.Takes == SealedMail || neverPlain && s.Key != nil:
		return route{key: s.Key}
	case s.Takes == PlainMail && neverPlain:
		return route{why: s.Why + ", and this letter must not go plain; it waits for a key, or you can send it again"}
	case s.Takes == PlainMail || s.Takes == BareMail && t.letter.Bare && !neverPlain:
		return route{plain: true}
	}
	return route{why: s.Why}
}

func (d Delivery) neverPlain() bool { return d.Sealed || d.Envelope != envelope{} }

// WentPlain reports whether an upload of the letter, as it is, was begun for this recipient.
func (d Delivery) WentPlain() bool { return d.Tried && !d.neverPlain() }

// Sealed reports whether the letter and its attachments go sealed to every recipient.
func (s Sent) Sealed() bool {
	return !s.HasPlainParcels() && !slices.ContainsFunc(s.Deliveries, func(d Delivery) bool { return !d.Sealed })
}

// HasPlainParcels reports whether the letter has attachments, and they go plain.
func (s Sent) HasPlainParcels() bool {
	return len(s.Attachments) > 0 && (s.PlainParcels || s.ParcelKey == "")
}
