package fleet

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/mailbox"
)

var (
	//go:embed pages/00-START-HERE.md
	startPage string
	//go:embed pages/PROTOCOL-CHANGES.md
	protocolChangesPage string
)

// Setup is what `fleet init` is told. An empty field keeps its present value or takes the default.
type Setup struct {
	// Remote is an rclone remote or a local folder. CoordDir is the shared folder inside it.
	Remote, CoordDir string
	Machine          string
	Fleet            []string
	LocalRoot        string
	// Force rewrites settings that are already there.
	Force bool
	// Adopt takes over a name that another key holds, with its waiting mail.
	Adopt bool
}

// Installation is a machine that is ready to exchange mail.
type Installation struct {
	Identity
	Config       string   `json:"config"`
	SharedFolder string   `json:"shared_folder"`
	LocalRoot    string   `json:"local_root"`
	Capabilities string   `json:"capabilities_file"`
	Others       []string `json:"others"`
	Notes        []string `json:"notes"`
}

// Init sets this machine up, or finishes doing so. If the name is taken or the remote
// cannot be written to, no settings are written.
func Init(ctx context.Context, source settings.Source, setup Setup) (Installation, error) {
	m, plan, err := openPlanned(source, setup)
	if err != nil {
		return Installation{}, err
	}
	defer m.Close()
	visit, err := m.firstLook(ctx)
	if err != nil {
		return Installation{}, m.setupFailure(plan, err)
	}
	installation, adopted, err := m.install(ctx, visit, plan, setup.Adopt, func(*local.Cycle) error { return nil })
	if adopted {
		installation.Notes = append(installation.Notes, "This machine has taken the name from another key. On each other machine, accept this one with: fleet trust add "+m.self.Name+" --fingerprint "+installation.Fingerprint)
	}
	if err == nil && m.seesRoster() {
		installation.Notes = append(installation.Notes, "The machines in this folder have a roster, and this one is no member. Run `fleet invite "+m.self.Name+"` on an admin, and `fleet join` here.")
	}
	return installation, err
}

// openPlanned opens the machine with the settings that it will have.
func openPlanned(source settings.Source, setup Setup) (*Machine, settingsPlan, error) {
	plan, err := planSettings(source, setup)
	if err != nil {
		return nil, plan, err
	}
	m, err := open(plan.settings)
	if err == nil {
		err = setup.checkColon(source.Dir)
	}
	return m, plan, err
}

// setupFailure adds the notes, which say why these may not be the settings that the flags asked for.
func (m *Machine) setupFailure(plan settingsPlan, err error) error {
	failure := m.self.Describe(err)
	return failure.Fix("%s", strings.Join(append([]string{failure.Hint}, plan.notes...), " "))
}

func (m *Machine) firstLook(ctx context.Context) (*mailbox.Visit, error) {
	m.self.Remote.RetryLogin()
	visit, err := m.self.Survey(ctx, local.CycleTimeout)
	if err != nil {
		return nil, err
	}
	return visit, visit.CheckPassword(ctx)
}

// seesRoster reports whether another machine has a roster that this one is not in.
func (m *Machine) seesRoster() bool {
	known, _ := m.Peers.View() // It has just been read.
	return !known.IsMember(m.self.Name) && len(known.OthersWithRoster()) > 0
}

// install makes sure of the name, and moves in. It calls prepare under the mail lock, before the first write to the shared folder.
func (m *Machine) install(ctx context.Context, visit *mailbox.Visit, plan settingsPlan, adopt bool, prepare func(*local.Cycle) error) (i Installation, adopted bool, err error) {
	adopted, found, err := m.claimFolder(ctx, visit, plan, adopt, prepare)
	if err != nil {
		return Installation{}, false, m.setupFailure(plan, err)
	}
	id, idErr := m.self.ID()
	known, knownErr := m.Peers.View()
	return Installation{
		id, m.self.Settings.Path, m.self.Remote.String(), m.self.Settings.LocalRoot,
		m.self.PagePath(m.self.Name, mailbox.CapabilitiesFile), append([]string{}, known.Others...), append(append([]string{}, plan.notes...), found...),
	}, adopted, errors.Join(idErr, knownErr)
}

// claimFolder gives notes of what it found on the way.
func (m *Machine) claimFolder(ctx context.Context, visit *mailbox.Visit, plan settingsPlan, adopt bool, prepare func(*local.Cycle) error) (adopted bool, notes []string, err error) {
	if adopt {
		if err := m.self.GiveUpLostKey(); err != nil {
			return false, nil, err
		}
	}
	adopted, err = m.publisher.CheckName(ctx, visit, plan.nameIsNew, adopt)
	if err != nil {
		return false, nil, err
	}
	if err := visit.CheckDotFiles(ctx); err != nil {
		return false, nil, err
	}
	for _, key := range visit.HostKeys() {
		if key.Fingerprint != "" {
			notes = append(notes, "The host key of "+key.Address+" is pinned as "+key.Fingerprint+". Compare that with `ssh-keygen -l` on the server.")
		}
	}
	c, unlock, err := m.self.BeginCycle(ctx, &local.Journal{})
	if err != nil {
		return false, nil, err
	}
	defer unlock()
	err = prepare(c)
	if err == nil {
		err = m.moveIn(ctx, c, visit, plan)
	}
	return adopted, append(notes, c.Warnings.Lines...), err
}

// moveIn makes this machine's folder, writes the settings and publishes. It fetches no mail,
// so that the first cycle reports whatever waits as news.
func (m *Machine) moveIn(ctx context.Context, c *local.Cycle, visit *mailbox.Visit, plan settingsPlan) error {
	pages, descriptor, err := m.publisher.FirstPages(ctx, c, visit)
	if err != nil {
		return err
	}
	if err := visit.MoveIn(ctx, descriptor.File,
		mailbox.Page{Name: mailbox.StartFile, Data: []byte(startPage)},
		mailbox.Page{Name: mailbox.ProtocolFile, Data: []byte(protocolChangesPage)},
	); err != nil {
		return err
	}
	// The settings are now known to work. If they were written sooner, a second try would use them and ignore its flags.
	if plan.changes != nil {
		if err := settings.Write(m.self.Settings.Path, plan.changes); err != nil {
			return err
		}
	}
	if err := errors.Join(visit.Publish(ctx, pages, mailbox.Digest(descriptor.File)), m.Peers.Refresh(ctx, c, visit, nil)); err != nil {
		return err
	}
	return c.ForgetFailure()
}
