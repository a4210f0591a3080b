package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// MaxSecret is the most that a pasted token or recovery key may be, in bytes.
const MaxSecret = roster.MaxSecret

// IsWholeSecret reports whether text is a token or a recovery key, with nothing missing.
func IsWholeSecret(text string) bool {
	_, tokenErr := roster.ParseToken(text)
	_, keyErr := roster.ParseRecoveryKey(text)
	return tokenErr == nil || keyErr == nil
}

// JoinRequest is what `fleet join` is told.
type JoinRequest struct {
	Token string
	// Remote, if set, is used in place of the token's. It, LocalRoot and Force are as in [Setup].
	Remote, LocalRoot string
	Force             bool
	// Grants are each WHO=GRANTS, where WHO is a member or tag:NAME.
	Grants []string
}

// Joined is a machine that has joined a fleet.
type Joined struct {
	Installation
	Fleet       string   `json:"fleet"`
	Tags        []string `json:"tags"`
	Admin       bool     `json:"admin"`
	Provisional bool     `json:"provisional"`
	Granted     []Trust  `json:"granted"`
}

// Join does all that [Init] does, and joins the token's fleet. A machine that is set up keeps its key, its mail
// and its grants. A token that is no good changes nothing, and a join that was cut off can be run again.
func Join(ctx context.Context, source settings.Source, r JoinRequest) (Joined, error) {
	token, tokenErr := roster.ParseToken(r.Token)
	grants, grantsErr := parseGrants(r.Grants)
	if err := fault.Join(tokenErr, grantsErr); err != nil {
		return Joined{}, err
	}
	setup, keepRemote, err := r.setup(source, token)
	if err != nil {
		return Joined{}, err
	}
	m, plan, err := openPlanned(source, setup)
	if err != nil {
		return Joined{}, err
	}
	defer m.Close()
	if m.self.Name != token.Machine {
		return Joined{}, fault.New(fault.BadInput, "the token is for %s, and this machine is %s", token.Machine, m.self.Name).
			Fix("Ask for its own: fleet invite %s. Or add --force to set it up anew as %s.", m.self.Name, token.Machine)
	}
	installation, err := m.join(ctx, plan, token, grants, keepRemote)
	if err != nil {
		return Joined{}, err
	}
	return m.joined(ctx, installation, token, grants)
}

// setup takes the shared folder from the token, unless the machine has one or was told another.
func (r JoinRequest) setup(source settings.Source, token roster.Token) (setup Setup, keepRemote func() error, err error) {
	setup, keepRemote = Setup{Remote: r.Remote, LocalRoot: r.LocalRoot, Force: r.Force}, func() error { return nil }
	old, err := settings.Load(source)
	if err == nil && old.Path != "" && !r.Force {
		return setup, keepRemote, nil
	}
	setup.Machine, setup.CoordDir = token.Machine, token.CoordDir
	switch {
	case !roster.IsPlainPath(token.CoordDir):
		return setup, nil, fault.New(fault.BadInput, "the token does not give the shared folder as a plain path").Fix("Set this machine up with `fleet init` first, and then join.")
	case r.Remote != "":
		return setup, keepRemote, nil
	case err == nil: // Remotes that the settings define count as this machine's too.
		if err := remote.Setenv(old.RcloneEnv); err != nil {
			return setup, nil, err
		}
	}
	setup.Remote, keepRemote, err = token.Place.Open()
	return setup, keepRemote, err
}

func (m *Machine) join(ctx context.Context, plan settingsPlan, token roster.Token, grants []grantTo, keepRemote func() error) (Installation, error) {
	var names []string
	for _, g := range grants {
		if err := m.Peers.CheckGrants(g.grants...); err != nil {
			return Installation{}, err
		}
		if !g.isTag {
			names = append(names, g.holder)
		}
	}
	visit, err := m.firstLook(ctx)
	if err != nil {
		return Installation{}, m.setupFailure(plan, err)
	}
	admission, err := m.Roster.Admit(ctx, visit, token, names...)
	if err == nil {
		err = checkMembers(admission.Roster, m.self.Name, names)
	}
	if err == nil && admission.NeedsNewKey {
		plan.notes = append(plan.notes, "This machine's key was revoked, so it has a new one. The old one is now "+m.self.Path(layout.RevokedKey)+".")
		err = m.self.ReplaceKey()
	}
	if err == nil && m.self.Has(layout.Left) {
		err = m.self.GiveUpLostKey()
	}
	if err != nil {
		return Installation{}, m.setupFailure(plan, err)
	}
	installation, _, err := m.install(ctx, visit, plan, admission.TakesOver, func(c *local.Cycle) error {
		if err := keepRemote(); err != nil {
			return err
		}
		return admission.Enter(c)
	})
	if fault.Is(err, fault.NameTaken) {
		err = fault.From(err).Fix("If this is that machine after a reinstall, ask for a new token: fleet invite %s --replace", token.Machine)
	}
	return installation, err
}

func (m *Machine) joined(ctx context.Context, installation Installation, token roster.Token, grants []grantTo) (Joined, error) {
	result := Joined{Installation: installation, Fleet: token.Fleet, Granted: []Trust{}}
	for _, g := range grants {
		trust, err := m.Peers.TrustAdd(ctx, g.holder, "", g.grants)
		if err != nil {
			return Joined{}, fault.From(err).Fix("This machine has joined, but without that grant. %s", fault.From(err).Hint)
		}
		result.Granted = append(result.Granted, trust)
	}
	known, err := m.Peers.View()
	me := known.Roster.Members[m.self.Name]
	if err == nil && me.Key != installation.Fingerprint {
		return Joined{}, fault.New(fault.Refused, "this machine is set up, but its join does not stand").Fix("%s", strings.Join(known.RosterWarnings(), " "))
	}
	result.Tags, result.Admin, result.Provisional = append([]string{}, me.Tags...), me.Admin, me.Provisional
	if at := slices.IndexFunc(known.Roster.Invites, func(i roster.Invitation) bool { return i.ID == token.Invite }); at >= 0 && known.Now.Before(known.Roster.Invites[at].Expires) {
		result.Notes = append(result.Notes, fmt.Sprintf("Mail works at once. This machine holds no grant by tag until %s has run a cycle, which it must before %s.",
			token.From, known.Roster.Invites[at].Expires.Local().Format(time.DateOnly+" 15:04")))
	}
	result.Notes = append(result.Notes, slices.Concat(known.RosterWarnings(), known.KeyWarnings())...)
	return result, err
}

// grantTo is one --grant.
type grantTo struct {
	holder string
	isTag  bool
	grants []string
}

func parseGrants(texts []string) (parsed []grantTo, err error) {
	for _, text := range texts {
		holder, list, _ := strings.Cut(text, "=")
		g := grantTo{holder: strings.TrimSpace(holder), grants: peers.SplitList(strings.Trim(list, ` "'`))}
		_, g.isTag, err = peers.CutTag(g.holder)
		if err != nil {
			return nil, err
		}
		if len(g.grants) == 0 || !g.isTag && machinename.Check(g.holder) != nil {
			return nil, fault.New(fault.BadInput, "%.60q is not WHO=GRANTS", text).Fix("Write --grant laptop=inspect,deploy or --grant tag:ops='action:*'.")
		}
		parsed = append(parsed, g)
	}
	return parsed, nil
}

// checkMembers fails for a name that no grant can be given to, since a grant binds a key.
func checkMembers(r roster.Roster, self string, names []string) error {
	for _, name := range names {
		if _, found := r.Members[name]; !found || name == self {
			return fault.New(fault.UnknownMachine, "--grant names %s, which is not another member of the fleet", name).
				Fix("Nothing was changed. Name a machine that has joined, or a tag as tag:NAME.")
		}
	}
	return nil
}
