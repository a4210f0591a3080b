package settings

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// SelfDev are the settings of self-dev, checked, with every local path absolute.
type SelfDev struct {
	Path      string // the file; "" if there is none
	WorkDir   string
	LocalRoot string
	// Wanted says that at least one SELF_DEV_ key has a value.
	Wanted  bool
	Notices []string
	// Secrets are the values in the settings that must not leave this machine.
	Secrets []string

	Remote, BaseBranch, ManifestPath string
	ForgeURL, FullName, Token        string

	TestCommand, SetupCommand string
	CommandsFile              string
	TestTimeout               time.Duration
	SandboxOff                bool
	ReadOnly                  []string
	MaxAttempts               int
	// Memory and Disk are in bytes, and 0 for the default.
	Memory, Disk int64

	// The rest are the unattended agent's. Planner is empty on a machine that is not one.
	Planner, Model, BaseURL            string
	OpenAIKey, AnthropicKey            string
	AgentCommand, ServersFile          string
	Allow                              []string
	MaxSteps, MaxTokens, ContextTokens int
	MaxTime                            time.Duration
	// WindowTokens is 0 for the planner's default.
	WindowTokens int

	ownFiles []string
}

// LoadSelfDev needs no mailbox settings, and no file unless one is named. It never uses a
// config.env that is found only in the working directory: the repository could have written it.
func LoadSelfDev(src Source) (*SelfDev, error) {
	dir, err := src.workDir()
	if err != nil {
		return nil, err
	}
	path, err := Target(src)
	if err != nil {
		return nil, err
	}
	f, err := readFile(path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && src.named() != "":
		return nil, fault.New(fault.NoSettings, "there is no settings file at %s", path).Fix("Correct --config or FLEETPOST_CONFIG.")
	case !missing && err != nil:
		return nil, err
	}
	s, err := resolveSelfDev(f, dir)
	if err != nil || src.named() != "" {
		return s, err
	}
	checkout, _ := checkoutFile(dir, path) // It gets a notice even if it has no mailbox settings.
	if ignored := checkout.selfDevKeys(); len(ignored) > 0 {
		s.Notices = append(s.Notices, ignoredNotice(checkout, "self-dev does not use it", ignored))
	}
	return s, nil
}

// SelfDev reads this machine's self-dev settings. [Load] ignores errors in them, so that a typo there does not stop mail.
func (s *Settings) SelfDev() (*SelfDev, error) {
	if s.Path != "" && !s.MailOnly {
		return LoadSelfDev(Source{Config: s.Path})
	}
	dir, err := Source{}.workDir()
	if err != nil {
		return nil, err
	}
	return resolveSelfDev(file{}, dir)
}

func resolveSelfDev(f file, workDir string) (*SelfDev, error) {
	r, err := read(f, workDir)
	if err != nil {
		return nil, err
	}
	r.roles = selfDev
	s := r.selfDev
	s.Wanted = r.wantsSelfDev()
	if err := r.errs[selfDev]; err != nil {
		return nil, err
	}
	s.Path, s.WorkDir, s.Notices = f.path, workDir, r.notices
	s.LocalRoot, s.ManifestPath = r.mail.LocalRoot, r.watcher.ManifestPath
	s.Secrets, s.ownFiles = secretValues(f, ""), r.ownFiles
	return &s, nil
}

// OwnFiles is [Settings.OwnFiles].
func (s *SelfDev) OwnFiles() []string { return withRcloneConfig(s.ownFiles) }

func (r *reader) wantsSelfDev() bool {
	keys := r.file.keys()
	for _, variable := range os.Environ() {
		key, _, _ := strings.Cut(variable, "=")
		keys = append(keys, key)
	}
	return slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "SELF_DEV_") && r.get(key).Text != "" })
}

// selfDevKeys lists the file's keys that show it to be meant for self-dev.
func (f file) selfDevKeys() []string {
	return slices.DeleteFunc(f.keys(), func(key string) bool {
		row := rowOf(key)
		return !strings.HasPrefix(key, "SELF_DEV_") && (row.roles&(mail|selfDev) != selfDev || row.foreign)
	})
}

// onlySelfDev tells a file that was written for self-dev's tools from one whose mailbox settings are broken.
func (f file) onlySelfDev() bool {
	isSet := func(key string) bool {
		_, inFile := f.Values[key]
		return inFile || os.Getenv(key) != ""
	}
	return f.StrayLine == 0 && !isSet(keyRemote) && !isSet(keyMachine) && len(f.selfDevKeys()) > 0
}
