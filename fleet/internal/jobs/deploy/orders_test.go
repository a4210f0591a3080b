package deploy

import (
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func decodeOrder(t *testing.T, kind, args string) jobs.Order {
	t.Helper()
	o := new(Deploys).NewOrder(kind)
	testkit.Must(t, jobs.DecodeStrictly([]byte(args), o))
	return o
}

// A bundle brings commits of the requester's own, and building them runs their code.
func TestWhateverChangesOrBringsCodeNeedsTheDeployGrant(t *testing.T) {
	for _, c := range []struct {
		kind, args, grant string
		attachments       bool
	}{
		{"validate", `{"ref":"main"}`, "inspect", false},
		{"plan", `{"ref":"main"}`, "inspect", false},
		{"logs", `{}`, "inspect", false},
		{"validate", `{"bundle":true}`, "deploy", true},
		{"plan", `{"bundle":true}`, "deploy", true},
		{"deploy", `{"bundle":true}`, "deploy", true},
		{"deploy", `{"ref":"main"}`, "deploy", false},
		{"rollback", `{}`, "deploy", false},
		{"rollback", `{"release":2}`, "deploy", false},
		{"service", `{"verb":"restart","service":"web"}`, "deploy", false},
	} {
		if p := decodeOrder(t, c.kind, c.args).Profile(); p.Grant != c.grant || p.Bare == c.attachments {
			t.Errorf("%s %s has the profile %+v", c.kind, c.args, p)
		}
	}
}

func TestMalformedOrdersAreRefused(t *testing.T) {
	const plan = `"plan":"0123456789abcdef01234567"`
	target := descriptors.Machine{Name: "server", OS: "linux", Deployment: &descriptors.Deployment{}}
	for _, c := range []struct {
		kind, args string
		ok         bool
	}{
		{"validate", `{}`, true},
		{"validate", `{"ref":"--all"}`, false},
		{"plan", `{"ref":"main","only":["web"]}`, true},
		{"plan", `{"ref":"main","only":["web","../db"]}`, false},
		{"deploy", `{` + plan + `}`, true},
		{"deploy", `{"ref":"main"}`, true},
		{"deploy", `{}`, false},
		{"deploy", `{"ref":"--all"}`, false},
		{"deploy", `{"plan":"../plans"}`, false},
		{"deploy", `{` + plan + `,"ref":"main"}`, false},
		{"deploy", `{` + plan + `,"only":["web"]}`, false},
		{"rollback", `{}`, true},
		{"rollback", `{"release":-1}`, false},
		{"rollback", `{"service":"../db"}`, false},
		{"service", `{"verb":"stop","service":"web"}`, true},
		{"service", `{"verb":"stop"}`, false},
		{"service", `{"verb":"paint","service":"web"}`, false},
		{"logs", `{"service":"web","lines":5}`, true},
		{"logs", `{"service":"../db"}`, false},
	} {
		if err := decodeOrder(t, c.kind, c.args).Check(target); (err == nil) != c.ok {
			t.Errorf("%s %s gave %v", c.kind, c.args, err)
		}
	}
}

func TestAWatcherOnWindowsTakesNoJob(t *testing.T) {
	target := descriptors.Machine{Name: "server", OS: "windows", Deployment: &descriptors.Deployment{}}
	testkit.Equal(t, fault.Is(decodeOrder(t, "logs", `{}`).Check(target), fault.Refused), true)
}
