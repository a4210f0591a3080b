package mailbox

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// Doubled gives the paths of the folders that the survey found twice.
func (v *Visit) Doubled() (dirs []string) {
	dirs = v.root.Twice()
	for _, name := range v.own.Twice() {
		dirs = append(dirs, path.Join(v.me, name))
	}
	for _, name := range v.inbox.Twice() {
		dirs = append(dirs, path.Join(inboxDir(v.me), name))
	}
	return dirs
}

// MergeDoubled joins this machine's doubled folders, outermost first, so that mail in
// either half is found. It returns a fresh survey if it changed anything.
func (v *Visit) MergeDoubled(ctx context.Context) (*Visit, error) {
	for _, dir := range []string{pulseDir, v.me, inboxDir(v.me), handledDir(v.me), path.Join(v.me, parcelsDir), path.Join(v.me, receiptsDir)} {
		if !slices.Contains(v.Doubled(), dir) {
			continue
		}
		// A merge that fails must not stop all mail. It is tried again, and [Visit.Doubled] still shows it.
		if tried, _ := v.folder.Merge(ctx, dir); !tried {
			continue
		}
		fresh, err := Survey(ctx, v.folder, v.me)
		if err != nil {
			return nil, err
		}
		v = fresh
	}
	return v, nil
}

// Probe writes a file in this machine's folder, reads it back and removes it. It returns how
// far the remote's clock is ahead of ours, which is zero where files keep the writer's time.
func (v *Visit) Probe(ctx context.Context) (ahead time.Duration, err error) {
	name, text, began := path.Join(v.me, ".keep-probe"), []byte(letter.NewID()), time.Now()
	if err := v.folder.Write(ctx, name, text); err != nil {
		return 0, err
	}
	file, err := v.folder.Stat(ctx, name)
	if err != nil {
		return 0, err
	}
	read, err := v.folder.Read(ctx, file, MaxPage)
	if err == nil && !bytes.Equal(read, text) {
		err = errors.New("a file read back differs from what was written")
	}
	if file.HasTime() {
		ahead = file.Modified.Sub(began)
	}
	return ahead, errors.Join(err, v.folder.Remove(ctx, file))
}

// CheckDotFiles fails on a server that would hide the pulses.
func (v *Visit) CheckDotFiles(ctx context.Context) error {
	return v.folder.CheckDotFiles(ctx, pulseDir)
}

// CheckPassword fails if joining would start a second fleet: this is a crypt remote,
// and what its storage holds was written with another password.
func (v *Visit) CheckPassword(ctx context.Context) error {
	sample, err := v.folder.SampleCrypt(ctx)
	if err != nil || sample.Foreign == 0 {
		return err
	}
	if len(v.Folders()) == 0 && sample.Readable > 0 {
		return nil // A new fleet, among files that show the password to be right.
	}
	if _, err := v.Shared().Read(ctx, StartFile); err == nil || remote.IsOutage(err) {
		return err // If the fleet's own page opens, the other files are somebody else's.
	}
	return v.wrongPassword()
}

// CheckNoSecondFleet is [Visit.CheckPassword] for a machine that has joined. One that
// is alone beside files that it cannot decrypt may have joined with a mistyped password.
func (v *Visit) CheckNoSecondFleet(ctx context.Context) error {
	if !slices.Equal(v.Folders(), []string{v.me}) {
		return v.CheckPassword(ctx)
	}
	sample, err := v.folder.SampleCrypt(ctx)
	if err != nil || sample.Foreign == 0 {
		return err
	}
	return v.wrongPassword()
}

func (v *Visit) wrongPassword() error {
	return fault.New(fault.BadSettings, "the storage under %s holds files that its password does not decrypt, and no other machine that it does", v.folder).
		Fix("With `fleet remote`, give it the password, password2 and settings for names that the other machines have, and run `fleet init`. " +
			"For a separate fleet, point the crypt remote at an empty folder.")
}

// HostKeys gives the keys by which the remote's SFTP servers are known.
func (v *Visit) HostKeys() []remote.HostKey { return v.folder.HostKeys() }

// OnNewMail calls changed when the backend tells of a change to a machine's inbox or at its top, until ctx ends.
func OnNewMail(ctx context.Context, shared *remote.Remote, machine string, every time.Duration, changed func()) {
	inbox := inboxDir(machine)
	shared.OnChange(ctx, every, func(name string) {
		file, inside := strings.CutPrefix(name, inbox+"/")
		if name == inbox || inside && !strings.HasPrefix(file+"/", "handled/") && !letter.IsLitter(file) {
			changed()
		}
	})
}
