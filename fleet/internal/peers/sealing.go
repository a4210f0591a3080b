package peers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const sealingFormat statefile.Format[sealingRecord] = 1

// sealingRecord is what a machine's newest descriptor says of sealing. Each has a file of its own:
// a key has 2 KB, which a quiet cycle need not read, and a send stores one without the mail lock.
type sealingRecord struct {
	Signer    string    `json:"signer"`
	Published time.Time `json:"published"`
	// Key is the last one that this signer published. Plain is set if it publishes none now.
	Key   string `json:"key,omitempty"`
	Plain bool   `json:"plain,omitempty"`
}

func sealingFile(name string) damage.File { return damage.File{Name: layout.PeerSealing(name)} }

// after gives the record that follows from a believed descriptor. An older one changes nothing.
func (r sealingRecord) after(d Descriptor) sealingRecord {
	if r.Signer != d.Signer {
		r = sealingRecord{Signer: d.Signer}
	}
	if d.Published.Before(r.Published) {
		return r
	}
	r.Published, r.Plain = d.Published.UTC(), d.SealingKey == ""
	if !r.Plain {
		r.Key = d.SealingKey
	}
	return r
}

// noteSealing stores what a believed descriptor says.
func (p *Peers) noteSealing(d Descriptor) (sealingRecord, error) {
	record, _, err := damage.Load(p.self.Damage, sealingFile(d.Name), sealingFormat.Load)
	if err != nil || record.after(d) == record {
		return record, err
	}
	err = damage.Update(p.self.Damage, sealingFile(d.Name), sealingFormat, func(stored *sealingRecord) error {
		earlier := *stored
		*stored = earlier.after(d)
		record = *stored
		if earlier.Signer == "" || record.Key == "" || record.Key == earlier.Key {
			return nil
		}
		return statefile.Write(p.rekeyedPath(d.Name), nil)
	})
	return record, err
}

func (p *Peers) rekeyedPath(name string) string { return p.self.Path(path.Join(layout.Rekeyed, name)) }

// EachRekeyed offers each machine that has a new sealing key, in every cycle until work has succeeded for it.
func (p *Peers) EachRekeyed(work func(name string, key *sealing.PublicKey) error) error {
	files, _ := os.ReadDir(p.self.Path(layout.Rekeyed)) // There is seldom such a folder.
	if len(files) == 0 {
		return nil
	}
	known, err := p.View()
	if err != nil {
		return err
	}
	for _, file := range files {
		var workErr error
		if key := known.Sealing(file.Name()).Key; key != nil {
			workErr = work(file.Name(), key)
		}
		if workErr == nil && !statefile.IsTemp(file.Name()) {
			workErr = statefile.Remove(p.rekeyedPath(file.Name()))
		}
		err = fault.Join(err, workErr)
	}
	return err
}

func (r sealingRecord) sealing(name string) mailbox.Sealing {
	key, err := sealing.ParsePublicKey(r.Key)
	switch {
	case r.Plain:
		return mailbox.Sealing{Takes: mailbox.PlainMail, Key: key, Why: name + " publishes no sealing key"}
	case err != nil:
		return mailbox.Sealing{Why: name + " publishes a sealing key that this Fleetpost cannot use"}
	}
	return mailbox.Sealing{Takes: mailbox.SealedMail, Key: key}
}

func (p *Peers) storedSealing(name string) sealingRecord {
	record, _, _ := damage.Load(p.self.Damage, sealingFile(name), sealingFormat.Load) // Without it, the descriptor is read.
	return record
}

// storedSealing is zero unless the key that is believed has signed it.
func (known View) storedSealing(name string) sealingRecord {
	record := known.peers.storedSealing(name)
	if pinned := known.pin(name).Fingerprint; pinned != "" && pinned != record.Signer {
		return sealingRecord{}
	}
	return record
}

func keyless(name string) mailbox.Sealing {
	return mailbox.Sealing{Takes: mailbox.PlainMail, Why: name + " publishes no key"}
}

// Sealing says how letters go to a machine, as of the last look. It makes no request.
func (known View) Sealing(name string) mailbox.Sealing {
	if known.IsRevoked(name) && known.IsInvited(name) {
		return mailbox.Sealing{Takes: mailbox.BareMail, Why: "the key of " + name + " is revoked, so it is waiting for that machine to join with a new key"}
	}
	if known.IsRevoked(name) {
		return mailbox.Sealing{Takes: mailbox.BareMail, Why: "the key of " + name + " is revoked"}
	}
	if record := known.storedSealing(name); record.Signer != "" {
		return record.sealing(name)
	}
	if _, seen := known.Peers[name]; seen && known.pin(name).Fingerprint == "" {
		return keyless(name)
	}
	return mailbox.Sealing{Why: "the descriptor of " + name + " has not been read yet"}
}

// CurrentSealing is [View.Sealing] for a letter that is about to leave. It reads the machine's descriptor
// unless that has a sealing key, since the machine may have made one since the last cycle. It fails only in an outage.
func (known View) CurrentSealing(ctx context.Context, visit *mailbox.Visit, name string) (mailbox.Sealing, error) {
	last := known.Sealing(name)
	if last.Takes == mailbox.SealedMail || last.Takes == mailbox.BareMail {
		return last, nil
	}
	if !visit.Has(name) {
		return mailbox.Sealing{Key: last.Key, Why: name + " has no folder in the shared folder"}, nil
	}
	record, err := known.readSealing(ctx, visit, name)
	if errors.Is(err, remote.ErrNotFound) && known.pin(name).Fingerprint == "" && known.storedSealing(name).Signer == "" {
		// Only shell Fleetpost has neither a descriptor nor a pulse.
		switch hasPulse, pulseErr := visit.HasPulse(ctx, name); {
		case pulseErr != nil:
			err = pulseErr
		case !hasPulse:
			return keyless(name), nil
		}
	}
	switch {
	case err == nil:
		return record.sealing(name), nil
	case remote.IsOutage(err):
		return mailbox.Sealing{}, err
	case errors.Is(err, remote.ErrNotFound):
		err = fault.New(fault.NotFound, "its machine.json is missing").Fix("`fleet sync` there writes it again.")
	}
	return mailbox.Sealing{Key: last.Key, Why: fmt.Sprintf("it is not known whether %s takes plain mail: %s", name, strings.TrimRight(known.Self.Explain(err), ". "))}, nil
}

// readSealing believes a descriptor as a cycle would, and pins its key if none is.
func (known View) readSealing(ctx context.Context, visit *mailbox.Visit, name string) (sealingRecord, error) {
	pages, err := visit.PagesOf(ctx, name)
	if err != nil {
		return sealingRecord{}, err
	}
	file, err := pages.Read(ctx, mailbox.DescriptorFile)
	if err != nil {
		return sealingRecord{}, err
	}
	d, err := openDescriptorOf(name, file)
	if err != nil {
		return sealingRecord{}, err
	}
	if known.pin(name).Fingerprint == "" {
		if err := known.peers.pinFirstSeen(map[string]Peer{name: {signer: d.Signer}}, nil); err != nil {
			return sealingRecord{}, err
		}
		known, err = known.peers.View()
		if err != nil {
			return sealingRecord{}, err
		}
	}
	if d.Signer != known.pin(name).Fingerprint {
		return sealingRecord{}, fault.New(fault.Refused, "its machine.json has another key").Fix("%s", known.ChangedKeyWarning(name))
	}
	if err := known.checkNotOlder(d, known.Peers[name]); err != nil {
		return sealingRecord{}, err
	}
	return known.peers.noteSealing(d)
}

// CheckSealing is the doctor's check of who still gets plain mail.
func (p *Peers) CheckSealing(_ context.Context, d *doctor.Diagnosis) {
	const check = "sealing"
	known, _ := p.View() // The doctor has already reported it if it cannot be read.
	var plain, undecided []string
	for _, name := range sortedSet(slices.AppendSeq(slices.Clone(known.Others), maps.Keys(known.pins))) { // A send may have pinned one that no cycle has seen.
		if slices.Contains(known.Retired, name) {
			continue
		}
		_, seen := known.Peers[name]
		switch s := known.Sealing(name); {
		case s.Takes == mailbox.PlainMail:
			plain = append(plain, name)
		case s.Takes == mailbox.Undecided && seen:
			undecided = append(undecided, s.Why)
		}
	}
	const fix = "Upgrade Fleetpost there, or remove SEAL=off. Then run `fleet sync` there, and here."
	switch {
	case len(plain) > 0 && p.self.Settings.Seal == settings.SealRequire:
		d.Warn(check, "SEAL is require, so no mail goes to these machines, which publish no sealing key: "+strings.Join(plain, ", "), fix)
	case len(plain) > 0:
		d.Warn(check, "these machines publish no sealing key, and get plain mail that whoever reads the storage can read: "+strings.Join(plain, ", "), fix)
	}
	for _, why := range local.FirstWarnings(undecided) {
		d.Warn(check, why, "Run `fleet sync` there, and here. Letters to it wait until it is known how to send them.")
	}
	d.Pass(check, "no machine that the last cycle saw gets plain mail")
}
