package mailbox

import (
	"context"
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/safeguard"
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
	// Required is set if nothing may go plain, not even the attachments of a letter that was queued earlier.
	Required bool
	// Why is the reason for anything but SealedMail, as a clause that names the machine.
	Why string
}

// Sealings finds out how letters go to a machine now. It may be called concurrently, and fails only in an outage.
type Sealings func(ctx context.Context, v *Visit, machine string) (Sealing, error)

// Of asks about several machines at once.
func (s Sealings) Of(ctx context.Context, v *Visit, machines []string) (map[string]Sealing, error) {
	answers := make([]Sealing, len(machines))
	if err := parallel.Each(v.Parallel(), machines, func(i int, machine string) (err error) {
		answers[i], err = s(ctx, v, machine)
		return err
	}); err != nil {
		return nil, err
	}
	byName := make(map[string]Sealing, len(machines))
	for i, machine := range machines {
		byName[machine] = answers[i]
	}
	return byName, nil
}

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
	answers, err := c.sealings.Of(ctx, c.visit, slices.Collect(maps.Keys(unasked)))
	maps.Copy(c.answers, answers)
	return err
}

// route follows what [courier.ask] has learnt.
func (c *courier) route(t *transition) route {
	s, neverPlain := c.answers[t.before.To], t.before.neverPlain()
	switch {
	case s.Required && t.letter.HasPlainParcels() && t.letter.AwaitsParcels():
		return route{why: "its attachments would go plain, which is no longer allowed here; send it again"}
	case s.Takes == SealedMail || neverPlain && s.Key != nil:
		return route{key: s.Key}
	case s.Takes == PlainMail && neverPlain:
		return route{why: s.Why + ", and this letter must not go plain; it waits for a key, or you can send it again"}
	case s.Takes == PlainMail || s.Takes == BareMail && t.letter.Bare && !neverPlain:
		return route{plain: true}
	}
	return route{why: s.Why}
}

func (d Delivery) neverPlain() bool {
	return d.Sealed && !safeguard.Removed(safeguard.NeverPlain) || d.Envelope != envelope{}
}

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
