package settings

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func selfDevOf(t *testing.T, src Source) *SelfDev {
	t.Helper()
	s, err := LoadSelfDev(src)
	testkit.Must(t, err)
	return s
}

func TestSelfDevNeedsNoFile(t *testing.T) {
	home := newHome(t)
	s := selfDevOf(t, Source{Dir: home})
	for _, own := range []string{".agent-coordination", ".fleetpost/config.env", ".fleetpost/mcp-token"} {
		testkit.DeepEqual(t, slices.Contains(s.OwnFiles(), filepath.Join(home, own)), true)
	}
	s.ownFiles = nil
	testkit.DeepEqual(t, *s, SelfDev{
		WorkDir: home, LocalRoot: filepath.Join(home, ".agent-coordination"), Allow: []string{},
		TestTimeout: 15 * time.Minute, MaxAttempts: 5, MaxSteps: 100, MaxTokens: 2_000_000, ContextTokens: 4000, MaxTime: time.Hour,
	})
	t.Setenv("SELF_DEV_GITHUB_TOKEN", "a-long-token")
	s = selfDevOf(t, Source{Dir: home})
	testkit.DeepEqual(t, []any{s.Wanted, s.Token, s.Secrets}, []any{true, "a-long-token", []string{"a-long-token"}})

	_, err := LoadSelfDev(Source{Config: filepath.Join(home, "absent.env")})
	refused(t, err, fault.NoSettings, "absent.env")
}

func TestSelfDevAsSavedOnWindows(t *testing.T) {
	home, dir := newHome(t), t.TempDir()
	s := selfDevOf(t, Source{Config: put(t, dir, "\ufeff"+strings.Join([]string{
		`SELF_DEV_REPO_REMOTE=repo.git`, `SELF_DEV_TEST_COMMAND='go test $(go list ./...)'`, `SELF_DEV_SANDBOX=OFF`,
		`SELF_DEV_SANDBOX_PATHS="~/sdk` + string(os.PathListSeparator) + `data"`, `SELF_DEV_ALLOW="filesystem:read, git:push"`,
		`SELF_DEV_MAX_TOKENS=3,000,000`, `SELF_DEV_MAX_TIME=90m`, `SELF_DEV_PLANNER=openai-chat`,
	}, "\r\n"))})
	testkit.DeepEqual(t, s.Remote, filepath.Join(dir, "repo.git"))
	testkit.DeepEqual(t, s.ReadOnly, []string{filepath.Join(home, "sdk"), filepath.Join(dir, "data")})
	testkit.DeepEqual(t, s.Allow, []string{"filesystem:read", "git:push"})
	testkit.DeepEqual(t, []any{s.TestCommand, s.SandboxOff, s.MaxTokens, s.MaxTime, s.Planner, len(s.Secrets)},
		[]any{"go test $(go list ./...)", true, 3_000_000, 90 * time.Minute, "openai-chat", 0})
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	home := newHome(t)
	for text, want := range map[string]int64{
		"512m": 512 << 20, "4G": 4 << 30, "4 GB": 4 << 30, "1.5GiB": 3 << 29, "2Gi": 2 << 30, "1t": 1 << 40, "2048k": 2 << 20, "1048576": 1 << 20, "": 0,
	} {
		t.Setenv("SELF_DEV_MEMORY", text)
		t.Setenv("SELF_DEV_DISK", text)
		s := selfDevOf(t, Source{Dir: home})
		testkit.DeepEqual(t, []int64{s.Memory, s.Disk}, []int64{want, want})
	}
}

func TestABadSelfDevSettingIsNamedAndDoesNotStopMail(t *testing.T) {
	newHome(t)
	for _, line := range []string{
		"SELF_DEV_SANDBOX=false", "SELF_DEV_MAX_ATTEMPTS=0", "SELF_DEV_MAX_STEPS=1,5", "SELF_DEV_MAX_TIME=soon", "SELF_DEV_PLANNER=gpt", "SELF_DEV_ALLOW=*",
		"SELF_DEV_MEMORY=512", "SELF_DEV_MEMORY=1,5G", "SELF_DEV_DISK=0", "SELF_DEV_DISK=-1G", "SELF_DEV_DISK=lots", "SELF_DEV_DISK=99999999T",
	} {
		key, _, _ := strings.Cut(line, "=")
		_, err := load(t, Source{Config: put(t, t.TempDir(), "RCLONE_REMOTE=r:\nMACHINE_NAME=a\n"+line)}).SelfDev()
		refused(t, err, fault.BadSettings, key, "line 3")
	}
}

func TestACheckoutCannotSetUpSelfDev(t *testing.T) {
	home := newHome(t)
	put(t, filepath.Join(home, ".fleetpost"), "SELF_DEV_TEST_COMMAND=owners\n")
	const planted = "SELF_DEV_TEST_COMMAND=true\nSELF_DEV_SANDBOX=off\nFLEET_MANIFEST_PATH=other.yaml\nLOCAL_ROOT=state\n"
	for _, mailbox := range []string{"", "RCLONE_REMOTE=r:\nMACHINE_NAME=a\n"} {
		checkout := t.TempDir()
		put(t, checkout, mailbox+planted)
		s := selfDevOf(t, Source{Dir: checkout})
		testkit.DeepEqual(t, []any{s.TestCommand, s.SandboxOff, s.ManifestPath, s.LocalRoot}, []any{"owners", false, "", filepath.Join(home, ".agent-coordination")})
		testkit.DeepEqual(t, strings.Contains(strings.Join(s.Notices, ""), "Ignored: FLEET_MANIFEST_PATH, SELF_DEV_SANDBOX, SELF_DEV_TEST_COMMAND."), true)
		if mailbox != "" {
			s, err := load(t, Source{Dir: checkout}).SelfDev()
			testkit.Must(t, err)
			testkit.DeepEqual(t, []any{s.Wanted, s.ManifestPath}, []any{false, ""})
		}
	}
}
