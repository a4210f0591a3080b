package signing_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func sshKeygen(t *testing.T, stdin []byte, args ...string) []byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), testkit.Need(t, "ssh-keygen"), args...)
	var stderr bytes.Buffer
	command.Stdin, command.Stderr, command.Env = bytes.NewReader(stdin), &stderr, append(os.Environ(), "SSH_AUTH_SOCK=")
	out, err := command.Output()
	if err != nil {
		t.Fatalf("ssh-keygen %s: %v\n%s", args, err, &stderr)
	}
	return out
}

func TestFirstRunsAtOnceShareOnePrivateKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys", "id_ed25519")
	keys := make([]*signing.Key, 8)
	testkit.Must(t, parallel.Each(len(keys), keys, func(i int, _ *signing.Key) (err error) {
		keys[i], err = signing.LoadOrCreate(path)
		return err
	}))
	for _, key := range keys {
		if key.Fingerprint() != keys[0].Fingerprint() {
			t.Fatal("two keys were made")
		}
	}
	info, err := os.Stat(path)
	testkit.Must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the key's mode is %s", info.Mode())
	}
}

func TestDamagedKeyIsReportedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "id_ed25519")
	testkit.Must(t, os.WriteFile(path, []byte("half a key"), 0o600))
	_, err := signing.LoadOrCreate(path)
	if kept, _ := os.ReadFile(path); !fault.Is(err, fault.Damaged) || string(kept) != "half a key" {
		t.Errorf("got %v, and the file holds %q", err, kept)
	}
}

func TestSignatureServesOneMessageAndOnePurpose(t *testing.T) {
	key, err := signing.LoadOrCreate(filepath.Join(t.TempDir(), "key"))
	testkit.Must(t, err)
	signature, err := key.Sign(signing.Letters, []byte("message"))
	testkit.Must(t, err)
	if signer, err := signing.Verify(signing.Letters, []byte("message"), signature); signer != key.Fingerprint() {
		t.Errorf("signed by %q: %v", signer, err)
	}
	if _, err := signing.Verify(signing.Letters, []byte("massage"), signature); err == nil {
		t.Error("it served another message")
	}
	if _, err := signing.Verify(signing.Descriptors, []byte("message"), signature); err == nil {
		t.Error("it served another purpose")
	}
}

func TestSignaturesOfSSHKeygenAreAccepted(t *testing.T) {
	ours, other := filepath.Join(t.TempDir(), "ours"), filepath.Join(t.TempDir(), "ecdsa")
	key, err := signing.LoadOrCreate(ours)
	testkit.Must(t, err)
	if listed := string(sshKeygen(t, nil, "-l", "-f", ours)); !strings.Contains(listed, " "+key.Fingerprint()+" ") {
		t.Errorf("ssh-keygen calls %s %s", key.Fingerprint(), listed)
	}
	message := []byte("message\n")
	for _, namespace := range []signing.Namespace{signing.Letters, signing.Descriptors} {
		signature := sshKeygen(t, message, "-Y", "sign", "-f", ours, "-n", string(namespace))
		if signer, err := signing.Verify(namespace, message, signature); signer != key.Fingerprint() {
			t.Errorf("%s: signed by %q: %v", namespace, signer, err)
		}
	}
	sshKeygen(t, nil, "-t", "ecdsa", "-N", "", "-f", other)
	if _, err := signing.Verify(signing.Letters, message, sshKeygen(t, message, "-Y", "sign", "-f", other, "-n", "fleetpost")); err == nil {
		t.Error("a key that is not Ed25519 was accepted")
	}
}
