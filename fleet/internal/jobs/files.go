package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// maxFileWarnings keeps a folder full of links from swelling the status.
const maxFileWarnings = 20

// freshFolder empties a folder of the job's, and opens it.
func freshFolder(dir string) (*os.Root, error) {
	if err := errors.Join(statefile.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

// fetchInputs checks every file against the signed letter or receipt that names it before anything runs.
func (r *Run) fetchInputs(ctx context.Context) error {
	open := freshFolder
	if !r.Mailed() {
		open = os.OpenRoot // Its own files were copied there when it was typed.
	}
	in, err := open(r.In())
	if err != nil {
		return err
	}
	defer in.Close()
	visit := r.jobs.self.LazyVisit(ctx, local.CycleTimeout)
	if err := r.fetchAttachments(ctx, visit, in, mailbox.Received{Header: r.Entry.Letter, Key: r.Entry.Key}); err != nil {
		return err
	}
	known, knownErr := r.jobs.peers.View()
	o, orderErr := r.jobs.OrderOf(r.Entry.Letter)
	if err := fault.Join(knownErr, orderErr); err != nil || !o.Profile().Inherits {
		return err
	}
	earlier := r.jobs.Receipts.evidenceFor(known, r.Entry)
	for _, receipt := range earlier.receipts {
		if err := r.inherit(ctx, visit, in, receipt); err != nil {
			return err
		}
	}
	return earlier.obstacle()
}

// inherit fetches the files of an earlier job.
func (r *Run) inherit(ctx context.Context, visit local.LazyVisit, in *os.Root, from receipt) error {
	dir := "."
	if from.inFolder {
		dir = from.From
	}
	err := in.MkdirAll(dir, 0o700)
	if err == nil {
		in, err = in.OpenRoot(dir)
	}
	if err == nil {
		defer in.Close()
		err = r.fetchAttachments(ctx, visit, in, mailbox.Received{Header: from.Header, Key: mailbox.SignedKey(from.Signer, from.ID)})
	}
	if fault.Is(err, fault.Exists) || errors.Is(err, fs.ErrExist) {
		return fault.New(fault.Refused, "the files of job %s on %s clash with the job's other files in $FLEET_IN", from.InReplyTo, from.From).
			Fix("Give them different names, and send the job again.")
	}
	return err
}

func (r *Run) fetchAttachments(ctx context.Context, visit local.LazyVisit, into *os.Root, of mailbox.Received) error {
	for _, a := range of.Attachments {
		there, err := parcel.Holds(ctx, into, a)
		if err == nil && !there {
			err = parcel.Save(into, a, r.jobs.mail.Fetcher(ctx, visit, mailbox.Record{Received: &of}, a))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyInto empties a folder, and fills it with files that are already here.
func copyInto(ctx context.Context, dir string, sources []parcel.Source) error {
	root, err := freshFolder(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return copySources(ctx, sources, root)
}

// sourcesIn opens the named files of a folder. The caller closes them with [mail.CloseSources].
func sourcesIn(dir string, names []string) (sources []parcel.Source, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		sources = append(sources, parcel.Source{Root: root, Path: name, Name: name})
	}
	return sources, nil
}

// copySources copies files as if they had travelled, so that a local job sees what a mailed one would.
func copySources(ctx context.Context, sources []parcel.Source, to *os.Root) error {
	if _, err := parcel.Measure(sources); err != nil {
		return err
	}
	for _, source := range sources {
		info, err := source.Root.Stat(source.Path)
		if err != nil {
			return err
		}
		a := letter.Attachment{Name: source.Name, Size: parcel.MaxBytes, Folder: info.IsDir(), Executable: info.Mode()&0o100 != 0}
		if err := parcel.Save(to, a, func(w io.Writer) error {
			_, err := source.Pack(ctx, w)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// openOut opens the output folder before the work starts, so that the work cannot swap it for a link.
func (r *Run) openOut() (*os.Root, error) {
	if err := errors.Join(os.MkdirAll(r.Work(), 0o700), os.MkdirAll(r.Out(), 0o700)); err != nil {
		return nil, err
	}
	job, err := os.OpenRoot(r.jobs.Ledger.Path(r.Entry.Key, ""))
	if err != nil {
		return nil, err
	}
	defer job.Close()
	if info, err := job.Lstat(layout.JobOut); err == nil && !info.IsDir() {
		return freshFolder(r.Out())
	}
	return job.OpenRoot(layout.JobOut)
}

// collect clears the job's folder but for the files that may go back, and names those at the top in the report.
func (r *Run) collect(out *os.Root, outcome *report) {
	// First, so that a file linked from there into the output has one name left.
	_, _ = scratch.Remove(r.In()), scratch.Remove(r.Work()) // Pruning the ledger tries again.
	opened, _ := out.Stat(".")
	if now, err := os.Lstat(r.Out()); err != nil || !os.SameFile(opened, now) {
		outcome.dropFiles("The output folder was moved or replaced, so no files were sent back.")
		return
	}
	scratch.Unlock(out, ".")
	warnings, unchecked := r.withhold(out)
	outcome.Warnings, outcome.FilesLost = warnings, len(warnings) > 0
	entries, err := fs.ReadDir(out.FS(), ".")
	var sources []parcel.Source
	for _, entry := range entries {
		outcome.Files, sources = append(outcome.Files, entry.Name()), append(sources, parcel.Source{Root: out, Path: entry.Name(), Name: entry.Name()})
	}
	err = errors.Join(unchecked, err)
	if err == nil {
		_, err = parcel.Measure(sources)
	}
	if err == nil {
		outcome.FilesDigest, err = digestOf(sources)
	}
	if err != nil {
		outcome.dropFiles(r.jobs.self.Mask(fmt.Sprintf("No files were sent back: %v. They stay on %s, in %s. Many files fit in one folder inside $FLEET_OUT.", err, r.jobs.self.Name, r.Out())))
	}
}

func (r *report) dropFiles(warning string) {
	r.Files, r.FilesDigest, r.FilesLost, r.Warnings = nil, "", true, append(r.Warnings, warning)
}

// digestOf is empty for no files. It cannot be stopped, since a failure counts as damage.
func digestOf(sources []parcel.Source) (string, error) {
	if len(sources) == 0 {
		return "", nil
	}
	hash := sha256.New()
	for _, source := range sources {
		if _, err := source.Pack(context.Background(), hash); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// openFiles opens those that the report names, unless a power cut has lost or changed them. The caller closes them.
func (r report) openFiles(dir string) (sources []parcel.Source, intact bool) {
	sources, err := sourcesIn(dir, r.Files)
	if err != nil || r.FilesDigest == "" { // An older release kept none.
		return sources, err == nil
	}
	if digest, _ := digestOf(sources); digest != r.FilesDigest {
		mail.CloseSources(sources)
		return nil, false
	}
	return sources, true
}

// withhold deletes from the output whatever is not a file that the job made, or holds a secret.
// After an error, some of that may be left.
func (r *Run) withhold(out *os.Root) (warnings []string, err error) {
	inspect, scanner := r.jobs.mail.Files.Inspector(false), r.jobs.self.Scanner()
	err = fs.WalkDir(out.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "." {
			return err
		}
		if what, found := scanner.Find(name); found {
			err = fault.New(fault.HoldsSecret, "its name holds %s", what)
		}
		if err == nil {
			err = parcel.CheckName(path.Base(name))
		}
		if err == nil && !entry.IsDir() {
			err = checkOutput(out, name, inspect)
		}
		if err == nil {
			return nil
		}
		if len(warnings) < maxFileWarnings {
			warnings = append(warnings, fmt.Sprintf("%q was not sent back: %s.", scanner.Mask(name), scanner.Mask(err.Error())))
		}
		if err := out.RemoveAll(name); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	return warnings, err
}

func checkOutput(out *os.Root, name string, inspect parcel.Inspect) error {
	link := fault.New(fault.Refused, "it is a link or a special file")
	if info, err := out.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return link
	}
	file, err := out.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || hasOtherNames(file, info) {
		return link
	}
	err = inspect(name, info, file)
	if found, ok := errors.AsType[*secrets.Found](err); ok {
		return fault.New(fault.HoldsSecret, "it holds %w", found)
	}
	return err
}
