package settings

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const minimal = "RCLONE_REMOTE=\"drive:\"\nMACHINE_NAME=\"laptop\"\n"

// newHome gives the test an empty home folder and an environment with no settings in it.
func newHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("FLEETPOST_CONFIG", "")
	t.Setenv("CONFIG", "")
	for _, variable := range os.Environ() {
		key, _, _ := strings.Cut(variable, "=")
		if IsKey(key) {
			t.Setenv(key, "")
			testkit.Must(t, os.Unsetenv(key))
		}
	}
	return home
}

func put(t *testing.T, dir, text string) string {
	t.Helper()
	path := filepath.Join(dir, fileName)
	testkit.Must(t, os.MkdirAll(dir, 0o700))
	testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, src Source) *Settings {
	t.Helper()
	s, err := Load(src)
	testkit.Must(t, err)
	return s
}

// refused checks for a fault with a fix, whose message and fix together hold each of words.
func refused(t *testing.T, err error, code fault.Code, words ...string) (said string) {
	t.Helper()
	if !fault.Is(err, code) || fault.From(err).Hint == "" {
		t.Fatalf("got %v, want a %s fault with a fix", err, code)
	}
	said = err.Error() + " " + fault.From(err).Hint
	for _, word := range words {
		if !strings.Contains(said, word) {
			t.Errorf("%q is not in: %s", word, said)
		}
	}
	return said
}

func TestDefaultsAndOrigins(t *testing.T) {
	home := newHome(t)
	t.Setenv("MACHINE_NAME", "desktop")
	s := load(t, Source{Config: put(t, home, minimal)})
	root, err := DefaultLocalRoot()
	testkit.Must(t, err)

	testkit.DeepEqual(t, s.Shared(), "drive:agent-coordination")
	testkit.DeepEqual(t, s.Machine, "desktop")
	testkit.DeepEqual(t, s.LocalRoot, root)
	testkit.DeepEqual(t, s.TimerMinute, 17)
	testkit.DeepEqual(t, s.Origins(), []Origin{
		{"RCLONE_REMOTE", "file"}, {"COORD_DIR", "default"}, {"MACHINE_NAME", "environment"}, {"FLEET", "default"},
		{"LOCAL_ROOT", "default"}, {"MEMORY_DIR", "default"}, {"TIMER_MINUTE", "default"},
	})
}

func TestExampleSetsEveryKey(t *testing.T) {
	home := newHome(t)
	s := load(t, Source{Config: "../../config.env.example"})
	testkit.DeepEqual(t, s.LocalRoot, filepath.Join(home, ".agent-coordination"))
	for _, origin := range s.Origins() {
		testkit.DeepEqual(t, origin, Origin{origin.Key, "file"})
	}
}

func TestExampleShowsEverySettingWithAValidValue(t *testing.T) {
	home := newHome(t)
	text := regexp.MustCompile(`(?m)^#(\w+=)`).ReplaceAllString(contents(t, "../../config.env.example"), "$1")
	shown := dotenv.Parse(text).Values
	for _, row := range rows {
		if _, found := shown[row.key]; !found {
			t.Errorf("the example lacks %s", row.key)
		}
	}
	for key := range shown {
		if !IsKey(key) {
			t.Errorf("the example has %s, which is not a setting", key)
		}
	}
	s := load(t, Source{Config: put(t, home, text)})
	testkit.DeepEqual(t, s.Notices, nil)
	_, err := s.Watcher()
	testkit.Must(t, err)
	_, err = s.SelfDev()
	testkit.Must(t, err)
}

func TestLookupOrder(t *testing.T) {
	home, work := newHome(t), t.TempDir()
	src := Source{Dir: work}
	_, err := Load(src)
	refused(t, err, fault.NoSettings, "fleet init")

	own := put(t, filepath.Join(home, ".fleetpost"), minimal)
	testkit.DeepEqual(t, load(t, src).Path, own)
	testkit.DeepEqual(t, load(t, Source{Dir: filepath.Dir(own)}).MailOnly, false)

	for _, foreign := range []string{"DATABASE=x\n", "MACHINE_NAME=x\n", "{\"not\": 'dotenv", "\x00\x01", minimal + strings.Repeat("#", dotenv.MaxBytes)} {
		put(t, work, foreign)
		testkit.DeepEqual(t, load(t, src).Path, own)
	}
	checkout := put(t, work, minimal)
	testkit.DeepEqual(t, load(t, src).Path, checkout)
	target, err := Target(src)
	testkit.Must(t, err)
	testkit.DeepEqual(t, target, own)

	t.Setenv("FLEETPOST_CONFIG", "~/.fleetpost/config.env")
	testkit.DeepEqual(t, load(t, src).Path, own)
	s := load(t, Source{Dir: work, Config: fileName})
	testkit.DeepEqual(t, s.Path, checkout)
	testkit.DeepEqual(t, s.MailOnly, false)
}

func TestEnvironmentAlone(t *testing.T) {
	work := newHome(t)
	t.Setenv("MACHINE_NAME", "laptop")
	t.Setenv("RCLONE_REMOTE", "share/")
	s := load(t, Source{Dir: work})
	testkit.DeepEqual(t, s.Path, "")
	testkit.DeepEqual(t, s.Shared(), filepath.Join(work, "share", DefaultCoordDir))

	_, err := Load(Source{Dir: work, Config: "typo.env"})
	refused(t, err, fault.NoSettings, filepath.Join(work, "typo.env"))

	t.Setenv("TIMER_MINUTE", "60")
	_, err = Load(Source{Dir: work})
	refused(t, err, fault.BadSettings, "TIMER_MINUTE in the environment")
}

func TestCheckoutFileServesForMailAlone(t *testing.T) {
	newHome(t)
	work := t.TempDir()
	path := put(t, work, minimal+"ACTIONS_FILE=a\nREPO_REMOTE=b\nWATCHER_BRANCH=c\nSELF_DEV_MODEL=d\nRCLONE_PASSWORD_COMMAND=e\n")
	s := load(t, Source{Dir: work})
	testkit.DeepEqual(t, s.MailOnly, true)
	testkit.DeepEqual(t, len(s.RcloneEnv), 0)
	if len(s.Notices) != 1 || !strings.Contains(s.Notices[0], "ACTIONS_FILE, RCLONE_PASSWORD_COMMAND, REPO_REMOTE, SELF_DEV_MODEL, WATCHER_BRANCH") {
		t.Errorf("notices: %q", s.Notices)
	}
	testkit.DeepEqual(t, load(t, Source{Config: path}).RcloneEnv, map[string]string{"RCLONE_PASSWORD_COMMAND": "e"})
}

func TestCheckoutFileGivesNoConnectionString(t *testing.T) {
	for _, c := range []struct {
		name, file, envKey, envValue string
		allowed                      bool
	}{
		{name: "backend", file: "RCLONE_REMOTE=:memory:"},
		{name: "option", file: "RCLONE_REMOTE=box,ssh=x:"},
		{name: "switch", file: "RCLONE_REMOTE=box,ask_password:"},
		{name: "split over both keys", file: "RCLONE_REMOTE=box\nCOORD_DIR=,ssh=x:"},
		{name: "all in COORD_DIR", file: "RCLONE_REMOTE=\nCOORD_DIR=:memory:"},
		{name: "completes the environment's", file: "RCLONE_REMOTE=a:\nCOORD_DIR=,ssh=x:", envKey: keyRemote, envValue: "box"},
		{name: "the environment's own", file: "RCLONE_REMOTE=:sftp:\nCOORD_DIR=mail", envKey: keyRemote, envValue: ":memory:", allowed: true},
		{name: "comma in the path", file: "RCLONE_REMOTE=box:a,b=c:/", allowed: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			work := newHome(t)
			path := put(t, work, "MACHINE_NAME=laptop\n"+c.file)
			if c.envKey != "" {
				t.Setenv(c.envKey, c.envValue)
			}
			if _, err := Load(Source{Dir: work}); c.allowed {
				testkit.Must(t, err)
			} else {
				refused(t, err, fault.BadSettings, "connection string", "--config")
			}
			load(t, Source{Config: path})
		})
	}
}

func TestSharedFolder(t *testing.T) {
	home := newHome(t)
	dir := filepath.Join(home, "conf")
	for text, want := range map[string]string{
		"RCLONE_REMOTE=s3:bucket/\nCOORD_DIR=mail": "s3:bucket/mail",
		"RCLONE_REMOTE=crypt:\nCOORD_DIR=":         "crypt:",
		"RCLONE_REMOTE=drive\nCOORD_DIR=:mail":     "drive:mail",
		"RCLONE_REMOTE='~/box/'\nCOORD_DIR=mail":   filepath.Join(home, "box", "mail"),
		"RCLONE_REMOTE=../box-\nCOORD_DIR=mail":    filepath.Join(home, "box-mail"),
		"RCLONE_REMOTE=box\nCOORD_DIR=/mail":       filepath.Join(dir, "box", "mail"),
		"RCLONE_REMOTE=./\nCOORD_DIR=":             dir,
		"RCLONE_REMOTE=\nCOORD_DIR=\"~/mail\"":     filepath.Join(home, "mail"),
	} {
		testkit.DeepEqual(t, load(t, Source{Config: put(t, dir, minimal+text)}).Shared(), want)
	}
	remote, err := DefaultRemote()
	testkit.Must(t, err)
	s, err := Preview(Source{}, []Assignment{{keyRemote, remote}, {keyMachine, "laptop"}})
	testkit.Must(t, err)
	testkit.DeepEqual(t, s.Remote, remote)
	testkit.DeepEqual(t, s.Shared(), filepath.Join(home, ".fleetpost", "shared", DefaultCoordDir))
}

func TestPaths(t *testing.T) {
	home := newHome(t)
	dir := filepath.Join(home, "conf")
	for text, want := range map[string]string{
		`~/n`: "n", `"~/n"`: "n", `'~/n'`: "n", `"$HOME"/n`: "n", `%USERPROFILE%/n`: "n", `'%USERPROFILE%/n'`: "n",
		`${NOT_SET:-~/n}`: "n", `n`: "conf/n", `'5%x%'`: "conf/5%x%", `"~/%MACHINE_NAME%"`: "laptop",
	} {
		testkit.DeepEqual(t, load(t, Source{Config: put(t, dir, minimal+"MEMORY_DIR="+text)}).MemoryDir, filepath.Join(home, want))
	}
	t.Setenv("MEMORY_DIR", "n")
	testkit.DeepEqual(t, load(t, Source{Dir: home, Config: "conf/config.env"}).MemoryDir, filepath.Join(home, "n"))
}

func TestRcloneEnvAndSecrets(t *testing.T) {
	home := newHome(t)
	t.Setenv("RCLONE_CONFIG_PASS", "pass-from-env")
	t.Setenv("OPENAI_API_KEY", "key-from-env")
	t.Setenv("OTHER_PROGRAM_TOKEN", "not-ours")
	s := load(t, Source{Config: put(t, home, minimal+`
RCLONE_REMOTE=":s3,region=north,secret_access_key='in-the-remote':"
RCLONE_CONFIG=rclone.conf
RCLONE_CONFIG_PASS=pass-from-file
RCLONE_DRIVE_TOKEN='{"refresh_token":"inner"}'
SELF_DEV_MAX_TOKENS=20000000
`)})
	login := `{"refresh_token":"inner"}`
	testkit.DeepEqual(t, s.RcloneEnv, map[string]string{"RCLONE_CONFIG": filepath.Join(home, "rclone.conf"), "RCLONE_DRIVE_TOKEN": login})
	testkit.DeepEqual(t, s.Secrets(), []string{"in-the-remote", "inner", "key-from-env", "pass-from-env", "pass-from-file", login})
}

func TestLowerCaseKeyGetsNotice(t *testing.T) {
	path := put(t, newHome(t), minimal+"local_root=/x\n")
	testkit.DeepEqual(t, load(t, Source{Config: path}).Notices, []string{path + " line 3 is ignored: write LOCAL_ROOT in capitals."})
}

func TestAMisspeltKeyIsNamed(t *testing.T) {
	home := newHome(t)
	for key, meant := range map[string]string{
		"ACTION_FILE": "ACTIONS_FILE", "REPO_REMOTES": "REPO_REMOTE", "SELF_DEV_PLANER": "SELF_DEV_PLANNER", "WATCHER_TIMEOUT_OF_BUILD": "WATCHER_",
	} {
		s := load(t, Source{Config: put(t, home, minimal+key+"=x\n")})
		testkit.DeepEqual(t, len(s.Notices), 1)
		testkit.DeepEqual(t, strings.Contains(s.Notices[0], "line 3: "+key+" is not a setting. The nearest is "+meant), true)
	}
	ownVariables := "BASE=x\nFLEETPOST_HOME=x\nSHEET=x\nREPO_REMOTE=x\nREPO_REMOTE2=x\nRCLONE_CONFIG_PASS=x\n"
	testkit.DeepEqual(t, len(load(t, Source{Config: put(t, home, minimal+ownVariables)}).Notices), 0)
}

func TestAMisspeltGuardStopsTheWatcherAndNotMail(t *testing.T) {
	home := newHome(t)
	for _, key := range []string{"WATCHER_FOLOW", "watcher_follow", "WATCHER_ALLOWED_SIGNER", "WATCH_BRANCH"} {
		_, err := load(t, Source{Config: put(t, home, minimal+"REPO_REMOTE=app\n"+key+"=x\n")}).Watcher()
		refused(t, err, fault.BadSettings, "line 4", key)
	}
}

func TestTheManualAndTheCodeKnowTheSameKeys(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	var manual []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		testkit.Must(t, err)
		manual = append(manual, text...)
	}
	for _, row := range rows {
		if !strings.Contains(string(manual), "`"+row.key+"`") {
			t.Errorf("the manual lacks %s", row.key)
		}
	}
	for _, key := range regexp.MustCompile(`\b(WATCHER|SELF_DEV)_[A-Z]+(_[A-Z]+)*\b`).FindAllString(string(manual), -1) {
		if rowOf(key).key == "" {
			t.Errorf("%s would be taken for a typo", key)
		}
	}
}

func TestExpandsNamesOnlyTheEnvironmentsVariables(t *testing.T) {
	text := "OWN=x\nA=\"$OWN/$PLAIN\"\nB=${UNSET_HERE:-$NESTED}\nC='$QUOTED' # $COMMENT\n"
	s := load(t, Source{Config: put(t, newHome(t), minimal+text)})
	for name, want := range map[string]bool{"PLAIN": true, "UNSET_HERE": true, "NESTED": true, "OWN": false, "QUOTED": false, "COMMENT": false} {
		if s.Expands(name) != want {
			t.Errorf("Expands(%s) is not %t", name, want)
		}
	}
}
