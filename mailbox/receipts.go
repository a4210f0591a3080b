package mailbox

import (
	"bytes"
	"context"
	"io"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// receiptsDir is where a machine leaves signed statuses for whoever has a job's receipt key.
const receiptsDir = "receipts"

// ReceiptName is that of a job's receipt, by the last day that it is kept and the digest of the job's letter.
func ReceiptName(keepUntil, digest string) string { return keepUntil + "-" + digest + ".receipt" }

// VerdictName is that of a job's second receipt, which says how its probation ended.
func VerdictName(keepUntil, digest string) string { return keepUntil + "-" + digest + ".verdict" }

// WaveName is that of the list of one wave's jobs, by the list's own digest.
func WaveName(keepUntil, digest string) string { return keepUntil + "-" + digest + ".wave" }

// OutputSuffix ends an [OutputName].
const OutputSuffix = ".output"

// OutputName is that of the file with a followed job's latest output.
func OutputName(keepUntil, digest string) string { return keepUntil + "-" + digest + OutputSuffix }

var receiptName = lazyregexp.New(`^\d{4}-\d\d-\d\d-[0-9a-f]{64}\.(receipt|verdict|wave)$`)

// IsReceiptName reports whether name is one that [ReceiptName], [VerdictName] or [WaveName] can give.
func IsReceiptName(name string) bool { return receiptName.MatchString(name) }

// HasReceipts reports whether a survey found this machine's folder of receipts.
func (v *Visit) HasReceipts() bool { return slices.Contains(v.own.Folders, receiptsDir) }

// Receipts lists a machine's folder of them.
func (v *Visit) Receipts(ctx context.Context, machine string) (Pages, error) {
	listing, err := v.folder.List(ctx, path.Join(machine, receiptsDir))
	return Pages{folder: v.folder, listing: listing}, err
}

// ByName is [Pages.File] for all files at once.
func (p Pages) ByName() map[string]remote.File {
	files := make(map[string]remote.File, len(p.listing.Files))
	for _, file := range p.listing.Files {
		if other, twice := files[file.Name]; !twice || file.Modified.After(other.Modified) {
			files[file.Name] = file
		}
	}
	return files
}

// OwnReceipt looks for one in this machine's folder, or fails with [remote.ErrNotFound].
func (v *Visit) OwnReceipt(ctx context.Context, name string) (remote.File, error) {
	return v.folder.Stat(ctx, path.Join(v.me, receiptsDir, name))
}

// LeaveReceipt seals a signed status into this machine's folder. The caller makes sure that it replaces no whole one.
func (v *Visit) LeaveReceipt(ctx context.Context, name string, signed []byte, key *sealing.PublicKey) error {
	return v.folder.Upload(ctx, path.Join(v.me, receiptsDir, name), remote.Content{
		Size: sealing.Size(int64(len(signed))), Open: func() (io.Reader, error) { return key.Seal(bytes.NewReader(signed)) },
	})
}

// WriteOutput is [Visit.LeaveReceipt] for a file that takes the place of the one before.
func (v *Visit) WriteOutput(ctx context.Context, name string, content []byte, key *sealing.PublicKey) error {
	sealer, err := key.Seal(bytes.NewReader(content))
	if err != nil {
		return err
	}
	sealed, err := io.ReadAll(sealer)
	if err != nil {
		return err
	}
	return v.folder.Write(ctx, path.Join(v.me, receiptsDir, name), sealed)
}

// ReadReceipt opens a file among a machine's receipts, or fails with [remote.ErrNotFound]. The caller checks who signed it.
func (v *Visit) ReadReceipt(ctx context.Context, machine, name string, key *sealing.Key) ([]byte, error) {
	sealed, err := v.ReadOf(ctx, machine, path.Join(receiptsDir, name), sealing.Size(letter.MaxFile))
	if err != nil {
		return nil, err
	}
	var signed bytes.Buffer
	if err := key.Open(&signed, bytes.NewReader(sealed)); err != nil {
		return nil, fault.New(fault.Damaged, "%w", err)
	}
	return signed.Bytes(), nil
}
