package mailbox

import (
	"context"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// arrival is a fetched file, staged on disk but not yet committed.
type arrival struct {
	Received
	source remote.File
	staged string
}

// reader fetches and opens the files of the inbox.
type reader struct {
	visit *Visit
	key   func() (*sealing.Key, error)
}

// maxSize is larger for a file that may be a sealed letter.
func maxSize(file remote.File) int64 {
	if letter.HasOurName(file.Name) {
		return letter.MaxSealed
	}
	return letter.MaxFile
}

// weight is the most that fetching a file reads.
func weight(file remote.File) int64 {
	switch {
	case file.Size < 0:
		return maxSize(file)
	case file.Size > maxSize(file):
		return 0
	}
	return file.Size
}

// read fetches and describes one file, and gives what its local copy is to hold.
func (in reader) read(ctx context.Context, file remote.File) (a arrival, local []byte, err error) {
	if err := outwaitStamp(ctx, file); err != nil {
		return arrival{}, nil, err
	}
	data, err := in.visit.folder.Read(ctx, file, maxSize(file))
	parsed := letter.Parse(file.Name, data)
	if fault.Is(err, fault.TooLarge) || len(data) > letter.MaxFile && parsed.Envelope == (letter.Envelope{}) {
		return arrival{Received: describeOversized(file.Name, file.Size, file.Modified), source: file}, nil, nil
	}
	if err != nil {
		return arrival{}, nil, err
	}
	local = data
	if parsed.NeedsKey() {
		key, err := in.key()
		if err != nil {
			return arrival{}, nil, err
		}
		var signed []byte
		parsed, signed = parsed.Open(in.visit.me, key)
		if signed != nil {
			local = signed
		}
	}
	a = arrival{Received: describe(file.Name, local, parsed, file.Modified), source: file}
	if a.Sealed() {
		a.Envelope.Size, a.Envelope.SHA256 = int64(len(data)), Digest(data)
	}
	if isExported(file) && a.Form != letter.Signed {
		a.identify(keyOf("exported", file.Name, file.Stamp()))
	}
	return a, local, nil
}

// mayNowOpen reports whether the key that a letter lacked is back, or the letter may have been replaced unseen:
// another envelope of it has the same size, so storage that keeps no times shows no change.
func (in reader) mayNowOpen(r *Received) bool {
	if r.Form == letter.Unopenable && !(remote.File{Modified: r.Modified}).HasTime() {
		return true
	}
	if r.Envelope.Flaw != letter.OtherKey {
		return false
	}
	key, _ := in.key() // Fetching a sealed letter reports it.
	return key != nil && key.ID() == r.Envelope.Key
}

// isExported reports whether a file is made anew for each download, as a Google Doc is.
// Its bytes may differ each time, so it is known by its name and time.
func isExported(file remote.File) bool { return file.Size < 0 }

// outwaitStamp lets the second in which a file was written pass before it is read. Where
// times are whole seconds, a later change of the same size would otherwise never show.
// Signed letters are never rewritten, so they need not wait.
func outwaitStamp(ctx context.Context, file remote.File) error {
	wait := time.Until(file.Modified.Add(time.Second))
	if file.Modified.Nanosecond() != 0 || wait <= 0 || wait > 2*time.Second || letter.HasOurName(file.Name) {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
