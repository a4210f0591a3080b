package letter_test

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func FuzzArgumentsArriveAsSent(f *testing.F) {
	for _, value := range []string{"", "stable\n", " a\n\tb\n\n", "\n---\n", "2027-01-31", "null", "0x10", "\u0085\u2028\x7f\x00", "😀", "*alias"} {
		f.Add(value)
	}
	key, err := signing.LoadOrCreate(filepath.Join(f.TempDir(), "key"))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, value string) {
		args, _ := json.Marshal(map[string]any{"lines": 1_000_000, "list": []string{string([]rune(value))}, "value": string([]rune(value))})
		id := letter.NewID()
		signed, err := letter.Sign(letter.Header{
			ID: id, Thread: id, Kind: letter.Job, From: "laptop", To: []string{"desktop"}, Created: time.Now(), Expires: time.Now(),
			Job: &letter.Order{Kind: "action", Args: letter.Arguments{RawMessage: args}},
		}, "", key)
		if err != nil {
			t.Fatal(err)
		}
		if got := letter.Parse("job.md", signed).Job; got == nil || string(got.Args.RawMessage) != string(args) {
			t.Errorf("sent %s as:\n%s", args, signed)
		}
	})
}
