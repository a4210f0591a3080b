package settings

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func awkwardValues() []string {
	return []string{
		"", "plain", "two  words ", " # x", "$HOME ${X} $(id) `id`", `"`, `'`, `it's "x"`, `\`, `C:\new\`, `\\nas\o'b`, `\'`,
		"~/x", "%X%", "“x”", "a\nOTHER_KEY=\"b\"\n# c\n", "笔记本", "a;b c=d", "!*",
	}
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(data)
}

func TestPreviewIsWhatWriteGives(t *testing.T) {
	newHome(t)
	src := Source{Dir: t.TempDir()}
	set := []Assignment{{keyRemote, "drive:"}, {keyMachine, "desktop"}, {keyLocalRoot, "mail"}}
	path, err := Target(src)
	testkit.Must(t, err)
	preview, err := Preview(src, set)
	testkit.Must(t, err)
	_, err = Preview(src, append(set, Assignment{"FLEET", "Desktop"}))
	refused(t, err, fault.BadSettings, "FLEET")
	_, err = Load(src)
	refused(t, err, fault.NoSettings)

	testkit.Must(t, Write(path, set))
	testkit.DeepEqual(t, load(t, src), preview)
	info, err := os.Stat(path)
	testkit.Must(t, err)
	if runtime.GOOS != "windows" {
		testkit.DeepEqual(t, info.Mode().Perm(), 0o600)
	}
}

func TestWriteKeepsOtherLines(t *testing.T) {
	path := put(t, newHome(t), "# mine\nexport MACHINE_NAME = old # why\nFLEET=\"a\n b\"\nCOORD_DIR= # none\nLOCAL_ROOT=\"C:\\x\\\"\nFLEET=c\nOTHER=$(pwd)")
	testkit.Must(t, Write(path, []Assignment{{keyMachine, "new"}, {"FLEET", "d e"}, {keyCoordDir, "m"}, {keyLocalRoot, "/x"}, {keyRemote, "drive:"}}))
	testkit.DeepEqual(t, contents(t, path), `# mine
export MACHINE_NAME="new" # why
FLEET="d e"
COORD_DIR="m" # none
LOCAL_ROOT="/x"
FLEET="d e"
OTHER=$(pwd)
RCLONE_REMOTE="drive:"
`)
	refused(t, Write(path, []Assignment{{"FLEET", "a\x00"}}), fault.BadSettings, "FLEET")
}

func TestWriteFollowsLink(t *testing.T) {
	home := newHome(t)
	linked, link := put(t, home, minimal), filepath.Join(home, "link.env")
	if err := os.Symlink(linked, link); err != nil {
		t.Skip(err)
	}
	testkit.Must(t, Write(link, []Assignment{{keyMachine, "desktop"}}))
	testkit.DeepEqual(t, load(t, Source{Config: linked}).Machine, "desktop")
}

func TestWrittenValuesReadBackInBothLoadAndBash(t *testing.T) {
	path := put(t, newHome(t), minimal)
	_, noBash := exec.LookPath("bash")
	for _, want := range awkwardValues() {
		testkit.Must(t, Write(path, []Assignment{{"RCLONE_X", want}}))
		testkit.DeepEqual(t, load(t, Source{Config: path}).RcloneEnv["RCLONE_X"], want)
		if noBash == nil && runtime.GOOS != "windows" {
			got, err := exec.CommandContext(t.Context(), "bash", "-c", `source "$0" && printf %s "$RCLONE_X"`, path).Output()
			testkit.Must(t, err)
			testkit.DeepEqual(t, string(got), want)
		}
	}
}
