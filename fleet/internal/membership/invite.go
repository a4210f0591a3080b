package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// InviteRequest asks for a token for each machine.
type InviteRequest struct {
	Machines, Tags []string
	Admin          bool
	// Until is when the invites expire. The default is in 7 days.
	Until string
	// WithRemote puts the remote's rclone settings in the tokens.
	WithRemote bool
	// Replace revokes the keys that those machines had.
	Replace bool
	// RecoveryKey, if set, signs in place of this machine's key.
	RecoveryKey string
}

// Invited is the result of [Membership.Invite].
type Invited struct {
	Fleet   roster.ID `json:"fleet"`
	Invites []Invite  `json:"invites"`
	// RecoveryKey is given once, when the roster is founded, and is stored nowhere.
	RecoveryKey string   `json:"recovery_key,omitempty"`
	Notes       []string `json:"notes"`
}

// Invite is one machine's invite.
type Invite struct {
	Machine string    `json:"machine"`
	Token   string    `json:"token"`
	Tags    []string  `json:"tags"`
	Admin   bool      `json:"admin"`
	Expires time.Time `json:"expires"`
}

func (r *InviteRequest) check(self string) error {
	r.Machines, r.Tags = peers.SplitList(r.Machines...), sortedList(peers.SplitList(r.Tags...))
	if len(r.Machines) == 0 {
		return fault.New(fault.BadInput, "no machine was named").Fix("Run: fleet invite NAME")
	}
	for _, name := range r.Machines {
		if err := machinename.Check(name); err != nil {
			return fault.New(fault.BadInput, "%.60q cannot be a machine's name: %w", name, err).Fix("%s", machinename.Rule)
		}
		if name == self && r.RecoveryKey == "" {
			return fault.New(fault.BadInput, "%s is this machine", name).Fix("Name the others. The machine that founds a roster is its first admin.")
		}
	}
	return peers.CheckTags(r.Tags...)
}

// sortedList is never nil, so that JSON has a list.
func sortedList(words []string) []string {
	return append([]string{}, slices.Sorted(slices.Values(words))...)
}

// Invite makes a token for each machine. On a machine that has no roster, it founds one first.
func (m *Membership) Invite(ctx context.Context, r InviteRequest) (Invited, error) {
	expires, untilErr := until.Parse(cmp.Or(r.Until, "7d"), time.Now())
	recoveryKey, keyErr := parseRecoveryKey(r.RecoveryKey)
	prefix, dir := splitShared(m.self.Settings)
	place, placeErr := remote.PlaceOf(prefix, r.WithRemote)
	if err := fault.Join(r.check(m.self.Name), untilErr, keyErr, placeErr); err != nil {
		return Invited{}, err
	}
	expires = until.RoundUp(expires)
	var result Invited
	done, err := m.change(ctx, func(e *edit) (err error) {
		if e.unreached != nil {
			return m.self.Describe(e.unreached) // A token is of no use until its invite is published.
		}
		if !e.known.Roster.Exists() && recoveryKey == nil {
			result.RecoveryKey, err = m.found(e)
			if err != nil {
				return err
			}
		} else if err := e.signAs(recoveryKey); err != nil {
			return err
		}
		if err := fault.Join(e.checkRoom(), e.checkCase(r.Machines)); err != nil {
			return err
		}
		result.Fleet = e.before.Fleet
		for _, name := range r.Machines {
			token := roster.Token{
				Seed: signing.NewSeed(), Fleet: result.Fleet, Machine: name, From: m.self.Name,
				Replace: r.Replace, CoordDir: dir, Place: place,
			}
			text, err := e.invite(token, r, expires)
			if err != nil {
				return err
			}
			result.Invites = append(result.Invites, Invite{name, text, r.Tags, r.Admin, expires})
		}
		return nil
	})
	if err != nil {
		return Invited{}, err
	}
	result.Notes = slices.Concat(tokenNotes(place, expires), m.notesOf(done))
	return result, nil
}

// splitShared gives the shared folder as a remote and a plain path. In the settings, COORD_DIR may hold the remote too, with its login.
func splitShared(s *settings.Settings) (prefix, dir string) {
	if roster.IsPlainPath(s.CoordDir) {
		return s.Remote, s.CoordDir
	}
	shared := strings.TrimRight(s.Shared(), `/\`)
	at := strings.LastIndexAny(shared, `:/\`) + 1
	return shared[:at], shared[at:]
}

func tokenNotes(place remote.Place, expires time.Time) []string {
	notes := []string{
		fmt.Sprintf("This machine must run a cycle after each join, and before the invite expires on %s. Until then the newcomer holds no grant by tag.", expires.Local().Format("2006-01-02 15:04")),
		"A token is a secret: whoever has it can join under that name, once.",
	}
	if place.HasSettings() {
		return append(notes, "Each token also holds the remote's rclone settings, with its login. Those do not expire with the invite.")
	}
	if needs := place.Needs(); needs != "" {
		notes = append(notes, needs)
	}
	return notes
}

// found starts a roster with this machine as its admin, and gives the recovery key.
func (m *Membership) found(e *edit) (recoveryKey string, err error) {
	if names := e.known.OthersWithRoster(); len(names) > 0 {
		return "", fault.New(fault.Exists, "this shared folder already has a roster, that of %s", plaintext.Cut(strings.Join(names, ", "), 500)).
			Fix("Run `fleet invite %s` on one of its admins, and `fleet join` here. To found another, run `fleet leave` on those machines, or `fleet retire` here for each.", m.self.Name)
	}
	key, err := m.self.Key()
	if err != nil {
		return "", err
	}
	seed, now := signing.NewSeed(), time.Now().UTC().Truncate(time.Second)
	found, err := roster.Sign(roster.Entry{Act: roster.Found, Created: now, Machine: m.self.Name, Recovery: seed.Key().Fingerprint(), Published: m.publisher.NextTime()}, key, nil)
	if err != nil {
		return "", err
	}
	e.book = peers.NewBook(found.ID, key.Fingerprint())
	e.book.Add(found)
	e.before, e.writer = e.book.Verdict(), e.book.Writer(key, now)
	if len(e.known.Others) > 0 {
		e.notes = append(e.notes, "A machine that has not joined is now left out of \"all\", and its mail wakes no agent, unless its key is confirmed here or it is a shell machine in FLEET.")
	}
	return roster.EncodeRecoveryKey(seed), nil
}

// checkCase refuses names that some disks could not tell from another machine's.
func (e *edit) checkCase(names []string) error {
	taken := map[string]string{strings.ToLower(e.known.Self.Name): e.known.Self.Name}
	for _, name := range e.known.Others {
		taken[strings.ToLower(name)] = name
	}
	for _, i := range e.before.Invites {
		taken[strings.ToLower(i.Machine)] = i.Machine
	}
	for _, name := range names {
		if first, found := taken[strings.ToLower(name)]; found && first != name {
			return fault.New(fault.NameTaken, "%q differs from %q only by case", name, first).Fix("Choose another name.")
		}
		taken[strings.ToLower(name)] = name
	}
	return nil
}

// invite frees the name, writes the invite and gives its token.
func (e *edit) invite(token roster.Token, r InviteRequest, expires time.Time) (string, error) {
	if err := e.freeName(token.Machine, r); err != nil {
		return "", err
	}
	entry := roster.Entry{Act: roster.Invite, Machine: token.Machine, Key: token.Seed.Key().Fingerprint(), Tags: r.Tags, Admin: r.Admin, Expires: expires}
	if r.RecoveryKey != "" {
		closer, err := signing.LoadOrCreate(e.known.Self.Path(peers.CloserKey(entry.Key)))
		if err != nil {
			return "", err
		}
		entry.Closer = closer.Fingerprint()
	}
	id, err := e.writer.Write(entry)
	if err != nil {
		return "", err
	}
	token.Invite = id
	return token.Encode()
}

// freeName cancels the earlier invites for a name, and with Replace revokes its keys.
func (e *edit) freeName(name string, r InviteRequest) error {
	if slices.Contains(e.known.Retired, name) {
		e.notes = append(e.notes, fmt.Sprintf("%[1]s stays retired on this machine until you run: fleet retire --undo %[1]s", name))
	}
	keys := e.claimsOf(name)
	if len(keys) > 0 && !r.Replace {
		return fault.New(fault.NameTaken, "%s has joined already", name).Fix("If it was reinstalled, add --replace, which revokes its earlier key.")
	}
	if trust := e.known.Trust(name); len(keys) == 0 && r.Replace && trust.Fingerprint != "" && trust.State != peers.Revoked {
		keys = []string{trust.Fingerprint}
	}
	for _, key := range keys {
		if err := e.revoke(name, key, time.Time{}); err != nil {
			return err
		}
		e.notes = append(e.notes, fmt.Sprintf("The earlier key of %s is revoked. Grants to that name must be given again.", name))
	}
	if had := e.before.Members[name]; len(had.Tags) > 0 && len(r.Tags) == 0 {
		e.notes = append(e.notes, fmt.Sprintf("%s had the tags %s, and this invite gives none. `fleet tag` can add them once it has joined.", name, strings.Join(had.Tags, ", ")))
	}
	cancelled, err := e.cancelInvites(name, keys...)
	if cancelled > 0 {
		e.notes = append(e.notes, fmt.Sprintf("The earlier token for %s no longer works.", name))
	}
	return err
}

// claimsOf gives the keys that have joined under a name, and are not revoked.
func (e *edit) claimsOf(name string) (keys []string) {
	if member, found := e.before.Members[name]; found {
		keys = append(keys, member.Key)
	}
	for _, member := range e.before.Contested {
		if member.Machine == name {
			keys = append(keys, member.Key)
		}
	}
	return keys
}
