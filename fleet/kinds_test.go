package fleet_test

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// sampleOrders has every argument of each job, by the job's name. Machines of different
// releases exchange these, so none may be renamed. A new kind joins the test with a line here.
var sampleOrders = map[string]string{
	"action":      `{"action":"sign","args":{"level":"3"}}`,
	"validate":    `{"ref":"main","bundle":true}`,
	"plan":        `{"ref":"main","bundle":true,"only":["web"]}`,
	"deploy":      `{"ref":"main","bundle":true,"only":["web"],"plan":"0123456789abcdef01234567","last_rollback":2}`,
	"rollback":    `{"service":"web","release":3,"last_rollback":2}`,
	"service":     `{"verb":"restart","service":"web"}`,
	"logs":        `{"service":"web","lines":5,"since":"2027-01-01T00:00:00Z"}`,
	"exec":        `{"service":"web","command":["./manage","check"]}`,
	"follow-logs": `{"service":"web","lines":5,"since":"2027-01-01T00:00:00Z"}`,
	"selfdev":     `{"topic":"Fix it","want":"A fix","done":"Tests pass","issue":7,"resume":"0123456789abcdef","allow":["git:push"],"owners":true}`,
}

func TestEveryKindHasItsOwnRoleAndJobs(t *testing.T) {
	m := localRig(t).join("laptop")
	roles, owners := make(map[string]bool), make(map[string]string)
	for _, kind := range m.Jobs.Kinds {
		role := kind.Role()
		if role == "" || roles[role] {
			t.Errorf("%T has the role %q, which is empty or taken", kind, role)
		}
		roles[role] = true
		for name := range sampleOrders {
			if kind.NewOrder(name) == nil {
				continue
			}
			if other, taken := owners[name]; taken {
				t.Errorf("both %s and %s claim the job %s", other, role, name)
			}
			owners[name] = role
		}
		if !slices.Contains(slices.Collect(maps.Values(owners)), role) {
			t.Errorf("%s has no job in sampleOrders", role)
		}
		if kind.NewOrder("") != nil || kind.NewOrder("unheard-of") != nil {
			t.Errorf("%s claims a job that is not its own", role)
		}
	}
}

func TestEveryOrderKeepsTheContract(t *testing.T) {
	laptop, desktop := localRig(t).pair()
	for name, args := range sampleOrders {
		t.Run(name, func(t *testing.T) {
			decode := func(args string) (jobs.Order, error) {
				return desktop.Jobs.OrderOf(letter.Header{Job: &letter.Order{Kind: name, Args: letter.Arguments{RawMessage: []byte(args)}}})
			}
			order, err := decode(args)
			testkit.Must(t, err)
			encoded, err := json.Marshal(order)
			testkit.Must(t, err)
			testkit.Equal(t, string(encoded), args)

			profile := order.Profile()
			testkit.Equal(t, profile.Kind, name)
			testkit.Equal(t, profile.Summary != "", true)
			_, err = desktop.Peers.TrustAdd(t.Context(), "laptop", laptop.id().Fingerprint, []string{profile.Grant})
			testkit.Must(t, err)

			if _, err := decode(`{"from_a_later_release":1,` + args[1:]); !fault.Is(err, fault.Refused) {
				t.Errorf("an unknown argument gave %v", err)
			}
			if err := order.Check(descriptors.Machine{}); !fault.Is(err, fault.Refused) {
				t.Errorf("a machine that can do nothing gave %v", err)
			}
		})
	}
}

func TestEveryKindIsSilentOnAMachineWithoutItsRole(t *testing.T) {
	m := localRig(t).join("laptop")
	for _, kind := range m.Jobs.Kinds {
		t.Run(kind.Role(), func(t *testing.T) {
			var d descriptors.Machine
			testkit.Equal(t, kind.Describe(&d), "")
			testkit.DeepEqual(t, d, descriptors.Machine{})
			testkit.Equal(t, len(kind.Secrets()), 0)
			testkit.DeepEqual(t, doctor.Run(t.Context(), settings.Source{Config: m.config}, kind.Check).Findings, nil)
			if tender, ok := kind.(jobs.Tender); ok {
				testkit.Equal(t, tender.Due(), false)
			}
		})
	}
}
