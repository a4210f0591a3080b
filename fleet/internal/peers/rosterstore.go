package peers

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	rosterFormat  statefile.Format[storedRoster] = 1
	membersFormat statefile.Format[summary]      = 1
)

var (
	rosterFile = damage.File{
		Name: layout.Roster, Cost: "this machine must fetch the roster again, and has lost any change to it that it had not published",
		Fix: "Run `fleet sync`, and check `fleet roster`.",
	}
	membersFile = damage.File{Name: layout.Members}
)

// storedRoster is state/roster.json.
type storedRoster struct {
	Fleet roster.ID `json:"fleet"`
	// Key is this machine's.
	Key string `json:"key"`
	// Relays is set if the machine publishes every entry though it is no admin, because the recovery key was used here.
	Relays bool `json:"relays,omitempty"`
	// Orphans are entries that their publisher has lost. This machine publishes every entry until an admin has them again.
	Orphans []roster.ID   `json:"orphans,omitempty"`
	Entries []storedEntry `json:"entries"`
}

type storedEntry struct {
	Line string `json:"line"`
	// Absent is when the last cycle ran that did not find it. It shows up an entry that was dated back.
	Absent time.Time `json:"absent,omitzero"`
}

// summary is state/members.json: what the entries come to, so that a quiet cycle need not read them.
type summary struct {
	// Stamp is that of the roster.json that it was made from.
	Stamp  string        `json:"stamp"`
	Roster roster.Roster `json:"roster"`
	// Stored has the id of every entry, sorted.
	Stored []roster.ID  `json:"stored"`
	Own    Announcement `json:"own"`
}

func (s summary) has(id roster.ID) bool {
	_, found := slices.BinarySearch(s.Stored, id)
	return found
}

func (s summary) lacksAny(ids []roster.ID) bool {
	return slices.ContainsFunc(ids, func(id roster.ID) bool { return !s.has(id) })
}

// Book is the roster's entries, as they are stored here. Only the holder of the mail lock may save it.
type Book struct {
	*roster.Log
	// Key, Relays and orphans are as in the file.
	Key    string
	Relays bool

	orphans []roster.ID
	absent  map[roster.ID]time.Time
}

// NewBook starts a fleet's roster for the machine with that key.
func NewBook(fleet roster.ID, key string) *Book {
	return &Book{Log: roster.NewLog(fleet), Key: key, absent: make(map[roster.ID]time.Time)}
}

// Since is the earliest that an entry can have been published, as far as this machine can tell.
func (b *Book) Since(e roster.Signed) time.Time {
	if absent := b.absent[e.ID]; absent.After(e.Created) {
		return absent
	}
	return e.Created
}

// merge notes that the last cycle did not find the entries that it stores. A book that is only being filled can tell nothing.
func (b *Book) merge(c *local.Cycle, offered []roster.Signed) {
	before := len(b.Entries())
	b.Merge(offered)
	for _, e := range b.Entries()[before:] {
		if before > 0 {
			b.absent[e.ID] = c.Record.Succeeded.Truncate(time.Second)
		}
	}
}

// Book reads the stored entries. It is nil if this machine has no roster.
func (p *Peers) Book() (*Book, error) {
	book, _, err := damage.Load(p.self.Damage, rosterFile, loadBook)
	return book, err
}

func loadBook(path string) (*Book, bool, error) {
	stored, found, err := rosterFormat.Load(path)
	if !found || err != nil {
		return nil, found, err
	}
	b := NewBook(stored.Fleet, stored.Key)
	b.Relays, b.orphans = stored.Relays, stored.Orphans
	for _, entry := range stored.Entries {
		e, err := b.Load(entry.Line)
		if err != nil {
			return nil, true, fault.New(fault.Damaged, "%s has an entry that cannot be read: %w", path, err)
		}
		b.absent[e.ID] = entry.Absent
	}
	return b, true, nil
}

// SaveBook puts the book's entries in force. If a key loses anything by that, the serial record notes it,
// so that neither a backup nor the loss of the book can bring it back.
func (p *Peers) SaveBook(b *Book) error {
	earlier, summaryErr := p.summary()
	grants, grantsErr := p.storedGrants()
	if err := fault.Join(summaryErr, grantsErr); err != nil {
		return err
	}
	takes := b.Verdict().TakesFrom(earlier.Roster)
	if takes && len(grants) > 0 && !safeguard.Removed(safeguard.RosterMark) {
		if err := p.marks.Update(func(r *serial.Record) { r.Withhold() }); err != nil {
			return err
		}
	}
	if err := p.suspend(b.surprises(earlier)); err != nil {
		return err
	}
	stored := storedRoster{Fleet: b.Verdict().Fleet, Key: b.Key, Relays: b.Relays, Orphans: b.orphans}
	for _, e := range b.Entries() {
		stored.Entries = append(stored.Entries, storedEntry{e.Line, b.absent[e.ID]})
	}
	if err := rosterFormat.Save(p.self.Path(layout.Roster), stored); err != nil {
		return err
	}
	if takes || earlier.Roster.IsLost() { // What was lost cannot show what these entries take.
		err := p.marks.Update(func(r *serial.Record) {
			r.RosterHeads = append(slices.DeleteFunc(r.RosterHeads, b.Has), b.Verdict().Heads...)
		})
		if err != nil {
			return err
		}
	}
	return membersFormat.Save(p.self.Path(layout.Members), b.summary(p.rosterStamp()))
}

// rosterStamp changes with roster.json. It is empty if there is none.
func (p *Peers) rosterStamp() string {
	info, err := os.Stat(p.self.Path(layout.Roster))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "-", info.ModTime().UnixNano())
}

// summary gives the roster that is in force. Its caller must not change it.
func (p *Peers) summary() (summary, error) {
	cached, _, err := damage.Load(p.self.Damage, membersFile, p.membersCache.Loader(membersFormat, func(s summary) summary { return s }))
	if err != nil || cached.Stamp == p.rosterStamp() {
		return cached, err
	}
	b, err := p.Book()
	if b == nil {
		return cached, err // If the entries are lost, what they came to holds until a cycle has fetched them again.
	}
	return b.summary(""), nil
}

func (b *Book) summary(stamp string) summary {
	s := summary{Stamp: stamp, Roster: b.Verdict().Roster, Own: b.announcement()}
	for _, e := range b.Entries() {
		s.Stored = append(s.Stored, e.ID)
	}
	slices.Sort(s.Stored)
	return s
}

// Roster reads the roster that is in force.
func (p *Peers) Roster() (roster.Roster, error) {
	s, err := p.summary()
	return s.Roster, err
}

// Adopt takes up a roster, which only founding and joining do. The others' descriptors
// are fetched again, since their entries were passed over.
func (p *Peers) Adopt(c *local.Cycle, b *Book) error {
	earlier, err := p.summary()
	if err != nil {
		return err
	}
	if earlier.Roster.Exists() && earlier.Roster.Fleet != b.Verdict().Fleet {
		if err := p.forgetFleet(earlier.Roster); err != nil {
			return err
		}
	}
	if err := p.ForgetDescriptors(); err != nil {
		return err
	}
	c.RosterRead = true
	return p.SaveBook(b)
}

// ForgetDescriptors makes the next look fetch every descriptor. Only the holder of the mail lock may call it.
func (p *Peers) ForgetDescriptors() error {
	peers, err := p.load()
	if len(peers) == 0 || err != nil {
		return err
	}
	for name, peer := range peers {
		peer.Digest, peer.Offers = "", nil
		if peer.Offered != nil {
			peer.Offered = &offer{Fingerprint: peer.Offered.Fingerprint}
		}
		peers[name] = peer
	}
	return peersFormat.Save(p.self.Path(layout.Peers), peers)
}
