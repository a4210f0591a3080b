package descriptors_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
)

func signWithDigest(message []byte) ([]byte, error) {
	return fmt.Appendf(nil, "%x", sha256.Sum256(message)), nil
}

func verifyDigest(_ string, message, signature []byte) error {
	if want, _ := signWithDigest(message); !bytes.Equal(signature, want) {
		return errors.New("it does not match")
	}
	return nil
}

// FuzzOpenMachine reads a machine.json as anyone could alter it, and as its own machine could sign it.
func FuzzOpenMachine(f *testing.F) {
	original := descriptors.Machine{
		Name: "laptop", Key: "ssh-ed25519 AAAA", Published: time.Date(2026, 8, 9, 14, 17, 3, 0, time.UTC),
		Actions: []descriptors.Action{{Name: "sign"}}, Deployment: &descriptors.Deployment{},
	}
	signed, err := original.Sign(signWithDigest)
	if err != nil {
		f.Fatal(err)
	}
	for _, edit := range [][2]string{
		{"", ""}, {"laptop", "server"}, {`"fleetpost": 1`, `"fleetpost": 2`}, {"03Z", "03+24:00"},
		{`"signature"`, `"MACHINE": {"name": "server"}, "signature"`},
		{`"deployment": {`, `"deployment": {"services": [null], "releases": [null], `},
	} {
		f.Add(bytes.Replace(signed, []byte(edit[0]), []byte(edit[1]), 1))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := descriptors.OpenMachine(file, verifyDigest); err == nil && !got.SaysTheSameAs(original) {
			t.Fatalf("an altered descriptor was accepted: %+v", got)
		}
		got, err := descriptors.OpenMachine(file, func(string, []byte, []byte) error { return nil })
		if err != nil {
			// Any other error would fail the reader's cycle.
			if !fault.Is(err, fault.Damaged) && !fault.Is(err, fault.NewerFormat) {
				t.Fatal(err)
			}
			return
		}
		// So would a descriptor that cannot be stored.
		stored, err := got.Sign(signWithDigest)
		if again, openErr := descriptors.OpenMachine(stored, verifyDigest); err != nil || openErr != nil || !again.SaysTheSameAs(got) {
			t.Fatalf("%+v cannot be stored and read again: %v", got, errors.Join(err, openErr))
		}
	})
}

func TestADescriptorWithAnImpossibleTimeAnywhereIsDamaged(t *testing.T) {
	for _, member := range []string{`"published": %q`, `"deployment": {"releases": [{"created": %q}]}`} {
		file := `{"fleetpost": 1, "machine": {` + fmt.Sprintf(member, "2026-08-09T14:17:03+24:00") + `}}`
		if _, err := descriptors.OpenMachine([]byte(file), func(string, []byte, []byte) error { return nil }); !fault.Is(err, fault.Damaged) {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
