package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/timer"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// TimerOptions choose a timer.
type TimerOptions struct {
	Program   string // the fleet program that the timer runs
	Scheduler string // systemd, cron, launchd or schtasks; "" for this system's
	Every     string // a duration; "" for an hour
}

// Timer is this machine's timer in one scheduler's words.
type Timer struct {
	Scheduler string      `json:"scheduler"`
	Name      string      `json:"name"`
	Schedule  string      `json:"schedule"`
	Command   []string    `json:"command"`
	Files     []TimerFile `json:"files"`
	Crontab   string      `json:"crontab,omitempty"`
	Warnings  []string    `json:"warnings"`
}

// TimerFile is a file that belongs to a timer.
type TimerFile = timer.File

// InstalledTimer is a timer that is now running.
type InstalledTimer struct {
	Timer
	RunsLoggedOut bool   `json:"runs_logged_out"`
	LoggedOut     string `json:"logged_out"` // the same as a sentence, with how to change it
}

// RemovedTimer says which timer was removed, if there was one.
type RemovedTimer struct {
	Removed   bool   `json:"removed"`
	Scheduler string `json:"scheduler,omitempty"`
	Name      string `json:"name,omitempty"`
}

// timerRecord is what an install did. It is saved first, so that one cut short can be removed.
type timerRecord struct {
	Scheduler  string           `json:"scheduler"`
	Every      time.Duration    `json:"every"`
	Installed  time.Time        `json:"installed"`
	Program    string           `json:"program"`
	Config     string           `json:"config"`
	Definition timer.Definition `json:"definition"`
}

func (m *Machine) timerPath() string { return m.path("state", "timer.json") }

func (m *Machine) installedTimer() (record timerRecord, found bool, err error) {
	return timerFormat.Load(m.timerPath())
}

// TimerPrint gives what [Machine.TimerInstall] would install, and changes nothing.
func (m *Machine) TimerPrint(ctx context.Context, options TimerOptions) (Timer, error) {
	shown, _, _, err := m.renderTimer(ctx, options)
	return shown, err
}

// TimerInstall has the scheduler run cycles, in place of any earlier timer. If it fails, the earlier one stays.
func (m *Machine) TimerInstall(ctx context.Context, options TimerOptions) (InstalledTimer, error) {
	shown, record, scheduler, err := m.renderTimer(ctx, options)
	if err != nil {
		return InstalledTimer{}, err
	}
	if err := scheduler.Ready(ctx); err != nil {
		return InstalledTimer{}, err
	}
	if err := statefile.Locked(m.timerPath(), func() error { return m.replaceTimer(ctx, record) }); err != nil {
		return InstalledTimer{}, err
	}
	runs, sentence := scheduler.LoggedOut(ctx)
	return InstalledTimer{shown, runs, sentence}, nil
}

// TimerRemove undoes [Machine.TimerInstall].
func (m *Machine) TimerRemove(ctx context.Context) (removed RemovedTimer, err error) {
	err = statefile.Locked(m.timerPath(), func() error {
		record, found, err := m.stopTimer(ctx)
		removed = RemovedTimer{found && err == nil, record.Scheduler, record.Definition.Name}
		return err
	})
	return removed, err
}

func (m *Machine) replaceTimer(ctx context.Context, record timerRecord) error {
	earlier, found, err := m.stopTimer(ctx)
	if err != nil {
		return err
	}
	failure := m.startTimer(ctx, record)
	if failure == nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	if _, _, err = m.stopTimer(ctx); err == nil && found {
		err = m.startTimer(ctx, earlier)
	}
	if err != nil {
		return fmt.Errorf("%w; and undoing the install failed too: %w", failure, err)
	}
	return failure
}

func (m *Machine) startTimer(ctx context.Context, record timerRecord) error {
	scheduler, err := timer.Named(record.Scheduler)
	if err != nil {
		return err
	}
	record.Definition.NoteFolders()
	if err := timerFormat.Save(m.timerPath(), record); err != nil {
		return err
	}
	return scheduler.Install(ctx, record.Definition)
}

func (m *Machine) stopTimer(ctx context.Context) (record timerRecord, found bool, err error) {
	if record, found, err = m.installedTimer(); err != nil || !found {
		return record, found, err
	}
	scheduler, err := timer.Named(record.Scheduler)
	if err == nil {
		err = scheduler.Remove(ctx, record.Definition)
	}
	if err != nil {
		return record, true, fault.New(fault.Failed, "cannot remove the timer %s: %w", record.Definition.Name, err).
			Fix("Try again from a login where %s works. If it is gone for good, delete %s.", record.Scheduler, m.timerPath())
	}
	return record, true, statefile.Remove(m.timerPath())
}

// timerProblems says what keeps the recorded timer, if any, from running cycles.
func (m *Machine) timerProblems(ctx context.Context) []*Error {
	record, found, err := m.installedTimer()
	if err != nil {
		return []*Error{fault.From(err)}
	}
	if !found {
		return nil
	}
	scheduler, err := timer.Named(record.Scheduler)
	if err != nil {
		return []*Error{fault.From(err).Fix("Upgrade Fleetpost, or delete %s and run `fleet timer install`.", m.timerPath())}
	}
	problems := scheduler.Problems(ctx, record.Definition)
	for _, path := range []string{record.Program, record.Config} {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, fault.New(fault.NotFound, "the timer needs %s, which is gone", path).
				Fix("Run `fleet timer install` again."))
		}
	}
	return problems
}

func (m *Machine) renderTimer(ctx context.Context, options TimerOptions) (shown Timer, record timerRecord, scheduler timer.Scheduler, err error) {
	wanted, err := m.wantedTimer(options)
	if err != nil {
		return shown, record, nil, err
	}
	if options.Scheduler == "" {
		options.Scheduler = timer.Default(ctx)
	}
	if scheduler, err = timer.Named(options.Scheduler); err != nil {
		return shown, record, nil, err
	}
	d, err := scheduler.Render(wanted)
	if err != nil {
		return shown, record, nil, err
	}
	warnings, err := m.timerWarnings(wanted.Program)
	shown = Timer{options.Scheduler, d.Name, wanted.Schedule.String(), wanted.Command(), append([]TimerFile{}, d.Files...), d.Crontab, warnings}
	return shown, timerRecord{options.Scheduler, wanted.Schedule.Every, time.Now().UTC(), wanted.Program, wanted.Config, d}, scheduler, err
}

func (m *Machine) wantedTimer(options TimerOptions) (timer.Timer, error) {
	switch s := m.settings; {
	case s.Path == "":
		return timer.Timer{}, fault.New(fault.NoSettings, "the settings come from the environment alone, which a timer does not have").
			Fix("Run `fleet init` to write them to a file.")
	case s.MailOnly:
		return timer.Timer{}, fault.New(fault.BadSettings, "%s was only found in the working directory, so it serves for mail alone, and a timer would give it full power", s.Path).
			Fix("If you trust that file, run this again with --config config.env.")
	case !filepath.IsAbs(options.Program):
		return timer.Timer{}, fault.New(fault.BadInput, "%q is not an absolute path", options.Program).Fix("Give the full path of the fleet program.")
	}
	every, err := until.ParseDuration(cmp.Or(options.Every, "1h"))
	if err != nil {
		return timer.Timer{}, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return timer.Timer{}, fault.New(fault.Failed, "cannot find the home folder: %w", err).Fix("Set that variable.")
	}
	t := timer.Timer{
		Machine: m.name, Program: options.Program, Config: m.settings.Path, Env: timer.Environment(m.settings),
		Schedule: timer.Schedule{Every: every, Minute: m.settings.TimerMinute},
		Home:     home, ConfigHome: filepath.Join(home, ".config"), StateDir: m.path("state"),
	}
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		t.ConfigHome = dir
	}
	// Only Windows needs the name, and there every account has one.
	if account, err := user.Current(); err == nil {
		t.User = account.Username
	}
	return t, nil
}

func (m *Machine) timerWarnings(program string) ([]string, error) {
	warnings := []string{}
	missing, err := timer.Missing(m.settings)
	if len(missing) > 0 {
		warnings = append(warnings, fmt.Sprintf("The timer will run without these variables of your environment: %s. Set those that it needs in %s.",
			strings.Join(missing, ", "), m.settings.Path))
	}
	if strings.Contains(filepath.ToSlash(program), "/go-build") {
		warnings = append(warnings, program+" was built by `go run`, and Go will delete it. Install fleet, then install the timer again.")
	}
	return warnings, err
}
