package roster

import (
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// Log is the entries that a machine has stored, in the order of their arrival. It never forgets one.
type Log struct {
	fleet   ID
	entries []Signed
	at      map[ID]int
	// verdict is nil when an entry has been added since it was worked out.
	verdict *Verdict
}

// NewLog gives an empty log for a fleet.
func NewLog(fleet ID) *Log { return &Log{fleet: fleet, at: make(map[ID]int)} }

// Load takes back a line that this machine stored, without checking its signatures again.
func (l *Log) Load(line string) (Signed, error) {
	v, err := unwrap(line)
	if err != nil {
		return Signed{}, err
	}
	e, err := v.decode()
	if err == nil {
		l.Add(e)
	}
	return e, err
}

// Entries gives them all.
func (l *Log) Entries() []Signed { return l.entries }

// Has reports whether an entry is stored.
func (l *Log) Has(id ID) bool {
	_, found := l.at[id]
	return found
}

// Verdict judges the stored entries.
func (l *Log) Verdict() *Verdict {
	if l.verdict == nil {
		l.verdict = Judge(l.fleet, l.entries)
	}
	return l.verdict
}

// Add stores an entry whether or not it counts. It is for those written here.
func (l *Log) Add(e Signed) {
	if !l.Has(e.ID) {
		l.at[e.ID] = len(l.entries)
		l.entries, l.verdict = append(l.entries, e), nil
	}
}

// Read gives the entries among lines that are signed and not yet stored.
func (l *Log) Read(lines []string) (fresh []Signed) {
	for _, line := range lines {
		if !IsNew(line, l.Has) {
			continue
		}
		if e, err := Parse(line); err == nil {
			fresh = append(fresh, e)
		}
	}
	return fresh
}

// IsNew reports whether a line holds an entry that has does not know. It checks no signature.
func IsNew(line string, has func(ID) bool) bool {
	v, err := unwrap(line)
	return err == nil && !has(mailbox.Digest(v.Entry))
}

// Merge stores those of the offered entries that count. So neither a stranger nor a revoked key can fill
// the log. Whoever offers one that may come to count later must offer it again.
func (l *Log) Merge(offered []Signed) {
	if len(offered) == 0 {
		return
	}
	all := slices.Concat(l.entries, offered)
	verdict := Judge(l.fleet, all)
	for _, e := range Ready(l.fleet, all) {
		if verdict.Counts(e.ID) {
			l.Add(e)
		}
	}
}

// Counting gives the lines of the entries that count, each after those that it names.
func (l *Log) Counting() (lines []string) {
	for _, e := range l.entries {
		if l.Verdict().Counts(e.ID) {
			lines = append(lines, e.Line)
		}
	}
	return lines
}

// File is what an admin publishes.
func (l *Log) File() []byte { return []byte(strings.Join(l.Counting(), "\n") + "\n") }

// Lines cuts a published file into its lines.
func Lines(file []byte) (lines []string) {
	for line := range strings.Lines(string(file)) {
		if strings.Contains(line, `"signature"`) { // A file of empty lines must not fill the memory.
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// Writer signs a series of entries, each of which names the one before.
type Writer struct {
	Log *Log
	Key *signing.Key
	Now time.Time
	// After is what the next entry names, besides what it names itself.
	After []ID
}

// Writer starts after the newest entries that count.
func (l *Log) Writer(key *signing.Key, now time.Time) *Writer {
	return &Writer{l, key, now.UTC().Truncate(time.Second), l.Verdict().Heads}
}

// Sign completes and signs an entry, and does not store it. A leave keeps all that its key has done.
func (w *Writer) Sign(e Entry) (Signed, error) {
	if e.Act == Revoke && e.Key == w.Key.Fingerprint() && e.Keep == nil {
		for _, act := range w.Log.entries {
			if act.By == e.Key && w.Log.Verdict().InForce(act.ID) {
				e.Keep = append(e.Keep, act.ID)
			}
		}
	}
	e.Fleet, e.Created = w.Log.fleet, w.Now
	e.After = slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.After, w.After))))
	return Sign(e, w.Key, nil)
}

// Write signs and stores an entry.
func (w *Writer) Write(e Entry) (ID, error) {
	signed, err := w.Sign(e)
	if err != nil {
		return "", err
	}
	w.Log.Add(signed)
	w.After = []ID{signed.ID}
	return signed.ID, nil
}

// Closing is the entry that closes an invite, and lets the given join stand. It names every join, so that all machines see the same.
func (i Invitation) Closing(join ID) Entry {
	e := Entry{Act: Close, Machine: i.Machine, Invite: i.ID, Join: join, Overrides: i.Closes, After: []ID{i.ID}}
	for _, j := range i.Joins {
		e.After = append(e.After, j.ID)
	}
	return e
}

// Cancelling is the entry that closes an invite for good.
func (i Invitation) Cancelling() Entry {
	e := i.Closing("")
	e.Cancelled = true
	return e
}
