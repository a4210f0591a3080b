package serial

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func newKey(t *testing.T) *signing.Key {
	t.Helper()
	key, err := signing.LoadOrCreate(filepath.Join(t.TempDir(), "key"))
	testkit.Must(t, err)
	return key
}

// publish does to a record what [Marks.Publish] does when all goes well.
func publish(t *testing.T, r *Record, key *signing.Key) Mark {
	t.Helper()
	mark, err := r.next(key)
	testkit.Must(t, err)
	r.settle(mark, r.Changes)
	return mark
}

func backUp(r Record) Record {
	r.Marks, r.Withheld = slices.Clone(r.Marks), slices.Clone(r.Withheld)
	return r
}

func TestWhichMarksAreStrange(t *testing.T) {
	key := newKey(t)
	var r Record
	old := publish(t, &r, key)
	clone := backUp(r)
	current, rival, ahead := publish(t, &r, key), publish(t, &clone, key), publish(t, &clone, key)
	unsettled, err := r.next(key)
	testkit.Must(t, err)
	for name, c := range map[string]struct {
		file    string
		strange bool
	}{
		"the published one":            {current.Name, false},
		"one whose upload was cut off": {unsettled.Name, false},
		"an old one that was put back": {old.Name, false},
		"one made with another key":    {publish(t, &Record{Number: 7}, newKey(t)).Name, false},
		"one with its number raised":   {strings.Replace(old.Name, "serial-1-", "serial-9-", 1), false},
		"another file":                 {"machine.json", false},
		"a copy's, of the same number": {rival.Name, true},
		"a copy's, of a higher number": {ahead.Name, true},
	} {
		if got := len(r.foreignMarks([]string{c.file}, key)) > 0; got != c.strange {
			t.Errorf("%s: strange is %v, want %v", name, got, c.strange)
		}
	}
}

func TestARestoredRecordPausesUntilItIsConfirmed(t *testing.T) {
	key, jobDate := newKey(t), time.Date(2027, 3, 1, 12, 0, 0, 5, time.UTC)
	kept, removed := Grant{"SHA256:a", "inspect"}, Grant{"SHA256:a", "deploy"}
	var original Record
	publish(t, &original, key)
	restored := backUp(original)
	original.NoteJob(jobDate)
	folder := []string{publish(t, &original, key).Name}

	restored.pause(restored.foreignMarks(folder, key), []Grant{kept, removed})
	testkit.Equal(t, restored.Paused, true)
	testkit.Equal(t, restored.MayHaveRun, jobDate)
	testkit.DeepEqual(t, restored.Withheld, []Grant{kept, removed})
	testkit.Equal(t, restored.due(folder), false)

	restored.Confirm(kept)
	testkit.Equal(t, restored.Paused, false)
	testkit.DeepEqual(t, restored.Withheld, []Grant{removed})
	testkit.Equal(t, len(restored.foreignMarks(folder, key)), 0)
	testkit.Equal(t, restored.due(folder), true)

	// If the original is still in use, the next mark pauses it in turn.
	next := publish(t, &restored, key)
	testkit.DeepEqual(t, original.foreignMarks([]string{next.Name}, key), []Mark{{next.Name, 3, jobDate}})
}

func TestWhenAMarkIsDue(t *testing.T) {
	marks, listed := []Mark{{Name: "ours", Number: 1}}, []string{"machine.json", "ours"}
	for name, c := range map[string]struct {
		record Record
		files  []string
		due    bool
	}{
		"a new key that has done nothing":  {Record{FromStart: true}, nil, false},
		"a key that is older than records": {Record{}, nil, true},
		"every change is covered":          {Record{Number: 1, Marks: marks, Changes: 2, Published: 2}, listed, false},
		"a change since the mark":          {Record{Number: 1, Marks: marks, Changes: 3, Published: 2}, listed, true},
		"the mark was deleted":             {Record{Number: 1, Marks: marks}, listed[:1], true},
	} {
		if got := c.record.due(c.files); got != c.due {
			t.Errorf("%s: due is %v, want %v", name, got, c.due)
		}
	}
}

func TestFailedUploadsNeverCrowdOutThePublishedMark(t *testing.T) {
	key := newKey(t)
	var r Record
	published := publish(t, &r, key)
	for range maxMarks + 5 {
		_, err := r.next(key)
		testkit.Must(t, err)
	}
	testkit.Equal(t, len(r.Marks), maxMarks)
	testkit.Equal(t, len(r.foreignMarks([]string{published.Name}, key)), 0)

	last := publish(t, &r, key)
	testkit.Equal(t, last.Number, 2)
	testkit.Equal(t, r.knows(published.Name), false)
}

func TestANewerRecordIsLeftUntouched(t *testing.T) {
	const newer = `{"format":99,"state":"from a later release"}`
	self := local.Open(&settings.Settings{Machine: "laptop", LocalRoot: t.TempDir(), Remote: t.TempDir()})
	testkit.WriteFile(t, self.Path(layout.Serial), newer)
	marks := Open(self)
	_, err := marks.Record()
	testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
	err = marks.Update(func(r *Record) { r.NoteJob(time.Now()) })
	testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
	testkit.Equal(t, testkit.ReadFile(t, self.Path(layout.Serial)), newer)
}
