package fleet_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestSSHKeygenVerifiesWhatIsInTheSharedFolder(t *testing.T) {
	t.Parallel()
	program, dir := testkit.Need(t, "ssh-keygen"), t.TempDir()
	r := localRig(t)
	laptop, desktop := r.join("laptop"), r.join("desktop", "SEAL=off")
	desktop.sync()
	laptop.sync()
	testkit.WriteFile(t, filepath.Join(dir, "signers"), "laptop "+laptop.id().PublicKey+"\n")
	verify := func(namespace, message, signature string) {
		t.Helper()
		testkit.WriteFile(t, filepath.Join(dir, "signature"), signature)
		command := exec.CommandContext(t.Context(), program, "-Y", "verify", "-f", "signers", "-I", "laptop", "-n", namespace, "-s", "signature")
		command.Dir, command.Stdin = dir, strings.NewReader(message)
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", namespace, err, out)
		}
	}

	text := r.get(desktop.inbox(laptop.send("desktop", "Check me").Filename))
	at := strings.LastIndex(text, "-----BEGIN SSH SIGNATURE-----")
	verify("fleetpost", text[:at], text[at:])

	var descriptor struct {
		Machine   json.RawMessage
		Signature string
	}
	testkit.Must(t, json.Unmarshal([]byte(r.get("laptop/machine.json")), &descriptor))
	verify("fleetpost-machine", string(descriptor.Machine), descriptor.Signature)
}
