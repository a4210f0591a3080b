package membership

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// RevokeRequest puts a machine out of the fleet.
type RevokeRequest struct {
	// Machine is a name, or the fingerprint of one of several keys that claim a name.
	Machine string
	// Since, if set, also undoes what that machine has done as an admin from then on.
	Since string
	// RecoveryKey, if set, signs in place of this machine's key.
	RecoveryKey string
	// DryRun gives the result, and changes nothing.
	DryRun bool
}

// Revoked is the result of [Membership.Revoke].
type Revoked struct {
	Machine string `json:"machine"`
	// Fingerprint is empty if there was only an invite to cancel.
	Fingerprint      string `json:"fingerprint,omitempty"`
	InvitesCancelled int    `json:"invites_cancelled"`
	// Kept are its acts as an admin that go on counting, and Dropped those that no longer do.
	Kept    []Act `json:"kept"`
	Dropped []Act `json:"dropped"`
	// AlsoOut are the other members that this takes out of the fleet.
	AlsoOut []string `json:"also_out,omitempty"`
	DryRun  bool     `json:"dry_run,omitempty"`
	// Waits is set if it is not in force yet, because this machine's own join is provisional.
	Waits bool     `json:"waits,omitempty"`
	Notes []string `json:"notes"`
}

// Act is an admin's entry, in words.
type Act struct {
	// At is its own date, or a later one if this machine can tell that it was dated back.
	At   time.Time `json:"at"`
	What string    `json:"what"`
}

// Revoke revokes a machine's key, and cancels its invites. It works offline too, and a later cycle then publishes it.
func (m *Membership) Revoke(ctx context.Context, r RevokeRequest) (Revoked, error) {
	since, sinceErr := until.ParseAnySince(r.Since, time.Now())
	recoveryKey, keyErr := parseRecoveryKey(r.RecoveryKey)
	if err := fault.Join(sinceErr, keyErr); err != nil {
		return Revoked{}, err
	}
	result := Revoked{Kept: []Act{}, Dropped: []Act{}, DryRun: r.DryRun}
	done, err := m.change(ctx, func(e *edit) (err error) {
		if err := e.signAs(recoveryKey); err != nil {
			return err
		}
		result.Machine, result.Fingerprint, err = e.findKey(strings.TrimSpace(r.Machine))
		if err == nil && result.Fingerprint != "" {
			err = e.revoke(result.Machine, result.Fingerprint, since)
		}
		if err != nil {
			return err
		}
		result.InvitesCancelled, err = e.cancelInvites(result.Machine, result.Fingerprint)
		if err == nil && result.Fingerprint == "" && result.InvitesCancelled == 0 {
			err = fault.New(fault.Refused, "the invite of %s is not this machine's to cancel", result.Machine).Fix("%s", strings.Join(e.notes, " "))
		}
		if err != nil {
			return err
		}
		e.explain(&result)
		if r.DryRun {
			return errUnchanged
		}
		return nil
	})
	if err != nil {
		return Revoked{}, err
	}
	result.Notes = m.notesOf(done)
	return result, nil
}

// findKey gives no key for a name that has only an invite.
func (e *edit) findKey(word string) (name, key string, err error) {
	if signing.IsFingerprint(word) {
		for _, member := range slices.AppendSeq(slices.Clone(e.before.Contested), maps.Values(e.before.Members)) {
			if member.Key == word {
				return member.Machine, word, nil
			}
		}
		if r, found := e.before.Revoked[word]; found {
			return r.Machine, word, nil
		}
		return "", "", fault.New(fault.NotFound, "no key in the roster has that fingerprint").Fix("`fleet roster` lists them. A machine can also be given by its name.")
	}
	switch keys := e.claimsOf(word); {
	case len(keys) > 1:
		return "", "", fault.New(fault.Ambiguous, "%d keys claim the name %s", len(keys), word).Fix("Give the fingerprint of the one to revoke: %s.", strings.Join(keys, " or "))
	case len(keys) == 1:
		return word, keys[0], nil
	}
	key = e.known.Trust(word).Fingerprint
	if key != "" || e.known.IsInvited(word) {
		return word, key, nil
	}
	if err := e.known.CheckOther(word); err != nil {
		return "", "", err
	}
	return "", "", fault.New(fault.NotFound, "%s has no key to revoke", word).Fix("Run `fleet retire %s` on each machine, and change the storage's credentials.", word)
}

// revoke keeps the key's acts from before since, or all of them if that is zero.
func (e *edit) revoke(name, key string, since time.Time) error {
	if key == e.signer() {
		return fault.New(fault.BadInput, "%s is this machine", name).Fix("`fleet leave` takes it out of the fleet.")
	}
	if err := e.checkRank(e.before.MayRevoke, name, key); err != nil {
		return err
	}
	entry := roster.Entry{Act: roster.Revoke, Machine: name, Key: key}
	acts := e.actsOf(key)
	for _, act := range acts {
		if since.IsZero() || e.book.Since(act).Before(since.Truncate(time.Second)) {
			entry.Keep = append(entry.Keep, act.ID)
		}
	}
	if e.before.IsRevoked(key) && !e.before.IsAdmin(key) && e.before.Revoked[key].By == e.known.Self.Name {
		return nil
	}
	if len(entry.Keep) < len(acts) {
		if err := e.noteDropped(&entry); err != nil {
			return err
		}
	}
	_, err := e.writer.Write(entry)
	return err
}

// actsOf gives those of an admin that were in force when the edit began. If it has left, it adds
// those that were stored here before its first leave, since a thief may have written a leave that keeps none.
func (e *edit) actsOf(key string) (acts []roster.Signed) {
	beforeLeave := e.before.Revoked[key].Left()
	for _, act := range e.book.Entries() {
		switch {
		case act.By != key || act.Act == roster.Found || act.Act == roster.Join:
		case act.Act == roster.Revoke && act.Key == key:
			beforeLeave = false
		case beforeLeave || e.before.InForce(act.ID):
			acts = append(acts, act)
		}
	}
	return acts
}

// noteDropped has a revocation list the keys that it brings back. It also keeps it from naming
// the entries that it drops, so that a thief who has filled the roster cannot hold it up.
func (e *edit) noteDropped(entry *roster.Entry) error {
	e.writer.After = nil
	draft, err := e.writer.Sign(*entry)
	if err != nil {
		return err
	}
	after := roster.Judge(e.before.Fleet, append(slices.Clone(e.book.Entries()), draft))
	e.writer.After = slices.DeleteFunc(after.Heads, func(id roster.ID) bool { return id == draft.ID })
	entry.Lifts = slices.DeleteFunc(slices.Sorted(maps.Keys(e.before.Revoked)), after.IsRevoked)
	return nil
}

// explain says what a revocation keeps and undoes, and what is left for a person to do.
func (e *edit) explain(r *Revoked) {
	after := e.book.Verdict()
	for _, act := range e.actsOf(r.Fingerprint) {
		list := &r.Dropped
		if after.InForce(act.ID) {
			list = &r.Kept
		}
		*list = append(*list, Act{e.book.Since(act).UTC(), inWords(act.Entry)})
	}
	for _, name := range slices.Sorted(maps.Keys(e.before.Members)) {
		if _, stays := after.Members[name]; !stays && name != r.Machine {
			r.AlsoOut = append(r.AlsoOut, name)
		}
	}
	r.Waits = e.waits
	if len(r.Kept) > 0 && len(r.Dropped) == 0 {
		e.notes = append(e.notes, fmt.Sprintf("If any act that still counts is a thief's, run: fleet revoke %s --since TIME", r.Machine))
	}
	if len(r.AlsoOut) > 0 {
		e.notes = append(e.notes, "To bring back a machine that is also out, invite it again. It keeps its key.")
	}
	if e.unreached != nil && e.before.IsAdmin(r.Fingerprint) {
		e.notes = append(e.notes, fmt.Sprintf("What %s has done since this machine's last cycle is undone too, since it is not known here. Check `fleet roster`, and do again what is missing.", r.Machine))
	}
	if r.Fingerprint == "" {
		e.notes = append(e.notes, "If the token was made with --with-remote and is in other hands, change the storage's credentials.")
		return
	}
	e.notes = append(e.notes, "Each machine learns of this in its next cycle, and `fleet roster` names those that have not.",
		"If the machine is in other hands, also change the storage's credentials: it can still read, delay and delete what is there.")
	if others := withoutRoster(e.known, r.Machine); len(others) > 0 {
		e.notes = append(e.notes, retireNote(r.Machine, others))
	}
}

func retireNote(name string, others []string) string {
	return fmt.Sprintf("These machines are not in the roster, and will not learn of it: %s. Run on each: fleet retire %s", strings.Join(others, ", "), name)
}

// withoutRoster names the machines that have a key, and will not learn of a revocation.
func withoutRoster(known peers.View, except string) []string {
	return slices.DeleteFunc(slices.Clone(known.Others), func(name string) bool {
		_, isMember := known.Roster.Members[name]
		return isMember || known.HasRoster(name) || name == except || known.Trust(name).Fingerprint == ""
	})
}

func inWords(e roster.Entry) string {
	words := string(e.Act) + " " + e.Machine
	switch {
	case e.Act == roster.Close && e.Join != "":
		return "let " + e.Machine + " join"
	case e.Act == roster.Close:
		return "close the invite of " + e.Machine + " with no join"
	case e.Admin:
		words += " as an admin"
	}
	for _, tag := range e.Tags {
		words += " +" + tag
	}
	for _, tag := range e.Remove {
		words += " -" + tag
	}
	return words
}
