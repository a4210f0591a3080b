package fleet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// settingsPlan is the settings that init will work with, and the changes that give them.
type settingsPlan struct {
	settings  *settings.Settings
	changes   []settings.Assignment
	nameIsNew bool
	notes     []string
}

// DefaultSetup is what init chooses when it is told nothing.
func DefaultSetup() (Setup, error) {
	folder, err := settings.DefaultRemote()
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	if machinename.Check(host) != nil {
		host = ""
	}
	return Setup{Remote: folder, CoordDir: settings.DefaultCoordDir, Machine: host}, err
}

func planSettings(source settings.Source, setup Setup) (plan settingsPlan, err error) {
	old, err := settings.Load(source)
	switch {
	case err == nil && old.Path != "" && !setup.Force:
		plan.settings = old
		if setup.differsFrom(old, source.Dir) {
			plan.notes = append(plan.notes, fmt.Sprintf("The settings in %s were kept, and the flags ignored. --force rewrites them.", old.Path))
		}
		return plan, nil
	case err != nil && !fault.Is(err, fault.NoSettings) && !setup.Force:
		return plan, err
	case err != nil:
		target, _ := settings.Target(source) // With none, the preview fails below.
		old, err = startingPoint(source, setup.Machine, statefile.Exists(target) || fault.Is(err, fault.BadSettings))
		if err != nil {
			return plan, err
		}
	}
	plan.changes, err = setup.assignments(old, source.Dir)
	if err != nil {
		return plan, err
	}
	plan.settings, err = settings.Preview(source, plan.changes)
	if err != nil {
		return plan, err
	}
	plan.nameIsNew = plan.settings.Machine != old.Machine || old.Path == "" || plan.settings.Shared() != old.Shared()
	if old.MailOnly {
		plan.notes = append(plan.notes, fmt.Sprintf("In this folder %s is found first. Remove it to use the new settings here too.", old.Path))
	}
	for _, origin := range plan.settings.Origins() {
		if origin.From == "environment" {
			plan.notes = append(plan.notes, origin.Key+" is set in the environment, which wins over the file.")
		}
	}
	return plan, nil
}

// startingPoint is the defaults, together with whatever is still good in a broken or incomplete file.
func startingPoint(source settings.Source, name string, broken bool) (*settings.Settings, error) {
	defaults, setupErr := DefaultSetup()
	root, rootErr := settings.DefaultLocalRoot()
	start := &settings.Settings{Remote: defaults.Remote, CoordDir: defaults.CoordDir, Machine: cmp.Or(name, os.Getenv("MACHINE_NAME"), defaults.Machine)}
	if err := fault.Join(setupErr, rootErr); err != nil || !broken {
		return start, err
	}
	repairs := mailboxSettings(start.Remote, start.CoordDir, start.Machine, nil, root)
	for i := len(repairs) - 1; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(repairs), i, i+1)
		if kept, err := settings.Preview(source, fewer); err == nil {
			repairs, start = fewer, kept
		}
	}
	start.Path = "" // Broken settings do not prove that the name is this machine's.
	return start, nil
}

var bareName = lazyregexp.New(`^[\pL\pN][\pL\pN_. -]*$`)

// checkColon catches the name of an rclone remote that would be taken for a new local folder.
func (s Setup) checkColon(dir string) error {
	if name, rest, _ := strings.Cut(s.Remote, "/"); remote.IsLocal(s.Remote) && remote.IsDefined(name) {
		return fault.New(fault.BadInput, "%q would be a local folder, but rclone has a remote called %q", s.Remote, name).
			Fix("Write %s:%s for the remote, or ./%s for a folder.", name, rest, s.Remote)
	}
	if bareName.MatchString(s.Remote) && !statefile.Exists(userpath.Absolute(s.Remote, dir)) {
		return fault.New(fault.BadInput, "%q is neither an rclone remote nor a folder that exists", s.Remote).
			Fix("For a remote, add it with `fleet remote` and write %s: with its colon. For a new folder, write ./%[1]s.", s.Remote)
	}
	return nil
}

func (s Setup) differsFrom(old *settings.Settings, dir string) bool {
	differs := func(given, kept string) bool { return given != "" && given != kept }
	return differs(s.Machine, old.Machine) || differs(s.CoordDir, old.CoordDir) ||
		differs(remotePrefix(s.Remote, dir), remotePrefix(old.Remote, dir)) || differs(userpath.Absolute(s.LocalRoot, dir), old.LocalRoot) ||
		len(s.Fleet) > 0 && !slices.Equal(slices.DeleteFunc(slices.Clone(s.Fleet), func(name string) bool { return name == old.Machine }), old.Fleet)
}

func (s Setup) assignments(old *settings.Settings, dir string) ([]settings.Assignment, error) {
	name := cmp.Or(s.Machine, old.Machine)
	for _, name := range append([]string{name}, s.Fleet...) {
		if err := machinename.Check(name); err != nil {
			return nil, fault.New(fault.BadInput, "%q cannot be a machine's name: %w", name, err).Fix("%s", machinename.Rule)
		}
	}
	localRoot, err := s.localRoot(name, old, dir)
	if len(s.Fleet) == 0 {
		s.Fleet = old.Fleet
	}
	return mailboxSettings(cmp.Or(remotePrefix(s.Remote, dir), old.Remote), cmp.Or(s.CoordDir, old.CoordDir), name, s.Fleet, localRoot), err
}

func mailboxSettings(remote, coordDir, machine string, fleet []string, localRoot string) []settings.Assignment {
	return []settings.Assignment{
		{Key: "RCLONE_REMOTE", Value: remote},
		{Key: "COORD_DIR", Value: coordDir},
		{Key: "MACHINE_NAME", Value: machine},
		{Key: "FLEET", Value: strings.Join(fleet, " ")},
		{Key: "LOCAL_ROOT", Value: localRoot},
	}
}

// localRoot avoids a folder that holds another machine's mail, unless that was asked for.
func (s Setup) localRoot(name string, old *settings.Settings, dir string) (string, error) {
	if s.LocalRoot != "" {
		return userpath.Absolute(s.LocalRoot, dir), nil
	}
	usual, err := settings.DefaultLocalRoot()
	if err != nil {
		return "", err
	}
	root := cmp.Or(old.LocalRoot, usual)
	owner, err := mailbox.Owner(root)
	if owner != "" && owner != name {
		root = usual + "-" + name
	}
	return root, err
}

// remotePrefix makes what a person typed fit to have COORD_DIR joined to it.
func remotePrefix(typed, dir string) string {
	switch {
	case typed == "" || strings.HasSuffix(typed, ":") && !remote.IsLocal(typed):
		return typed
	case remote.IsLocal(typed):
		return strings.TrimSuffix(userpath.Absolute(typed, dir), string(filepath.Separator)) + string(filepath.Separator)
	}
	return strings.TrimSuffix(typed, "/") + "/"
}
