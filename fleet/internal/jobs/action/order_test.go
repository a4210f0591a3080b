package action

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const signingKey = "sesame-4471-sesame"

// openActions gives those of a machine whose ACTIONS_FILE has that text.
func openActions(t *testing.T, text string) *Actions {
	t.Helper()
	file := filepath.Join(t.TempDir(), "actions.yaml")
	testkit.WriteFile(t, file, text)
	loaded, err := settings.Load(settings.Source{Config: testkit.Laptop(t, t.TempDir()+"/", "ACTIONS_FILE='"+file+"'\n")})
	testkit.Must(t, err)
	self := local.Open(loaded)
	a := Open(self, peers.Open(self, serial.Open(self)), nil)
	self.RoleSecrets = a.Secrets
	return a
}

const signAction = `
version: 1
actions:
  sign:
    description: Signs with ` + signingKey + `
    command: [sign.sh]
    env: {SIGNING_TOKEN: ` + signingKey + `}
    args:
      level: {pattern: "[0-9]"}
      token: {pattern: "sesame.*", default: ` + signingKey + `}
`

func TestTheDescriptorHasNoCommandOrSecret(t *testing.T) {
	var d descriptors.Machine
	testkit.Equal(t, openActions(t, signAction).Describe(&d), "")
	encoded, err := json.Marshal(d.Actions)
	testkit.Must(t, err)
	if text := string(encoded); !strings.Contains(text, "Signs with") || strings.Contains(text, signingKey) || strings.Contains(text, "sign.sh") {
		t.Errorf("the descriptor has %s", text)
	}
}

func TestAnOrderIsCheckedAgainstTheDescriptor(t *testing.T) {
	var d descriptors.Machine
	testkit.Equal(t, openActions(t, signAction).Describe(&d), "")
	type args = map[string]string
	for name, c := range map[string]struct {
		order   order
		refused bool
	}{
		"a masked default is still optional": {order{Action: "sign", Args: args{"level": "3"}}, false},
		"a required argument is missing":     {order{Action: "sign"}, true},
		"only part of it matches":            {order{Action: "sign", Args: args{"level": "33"}}, true},
		"an undeclared argument":             {order{Action: "sign", Args: args{"level": "3", "force": "yes"}}, true},
		"another action":                     {order{Action: "Sign", Args: args{"level": "3"}}, true},
	} {
		if err := c.order.Check(d); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEachActionHasAGrantOfItsOwn(t *testing.T) {
	o := order{Action: "sign", Args: map[string]string{"level": "3", "file": "a.zip"}}
	testkit.Equal(t, o.Profile(), jobs.Profile{Kind: "action", Grant: "action:sign", Summary: "run sign file=a.zip level=3", Inherits: true})
}

func TestOneBadActionWithdrawsThemAll(t *testing.T) {
	a := openActions(t, signAction+"  broken: {}\n")
	var d descriptors.Machine
	if warning := a.Describe(&d); !strings.Contains(warning, "broken") || len(d.Actions) > 0 {
		t.Errorf("published %v, with the warning %q", d.Actions, warning)
	}
	testkit.Equal(t, doctor.Run(t.Context(), settings.Source{}, a.Check).OK, false)
}

func TestAGrantForAnUndefinedActionIsPointedOut(t *testing.T) {
	var notices []string
	ctx := event.WithProgress(t.Context(), func(e event.Event) { notices = append(notices, e.Message) })
	openActions(t, signAction).NoteUndefined(ctx, []string{"deploy", "action:sign", "action:backup"})
	if len(notices) != 1 || !strings.Contains(notices[0], "backup") {
		t.Errorf("the notices are %q", notices)
	}
}
