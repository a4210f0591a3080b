package deploy

import (
	"fmt"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func runsWeb(machine, repository, commit, source string) publishedDeployment {
	return publishedDeployment{Published{Machine: machine}, &descriptors.Deployment{
		Repository: repository, Services: []descriptors.Service{{Name: "web", Commit: commit, SourceCommit: source}},
	}}
}

func TestMachinesDifferOnlyInSource(t *testing.T) {
	for name, c := range map[string]struct {
		machines []publishedDeployment
		want     string
	}{
		"a commit that changed nothing": {
			[]publishedDeployment{runsWeb("a", "r", "c1", "c1"), runsWeb("b", "r", "c2", "c1"), runsWeb("c", "r", "c2", "c1")},
			"[{web false [{[c2 c1] [a b c]}] [] []}]",
		},
		"a commit that changed it": {
			[]publishedDeployment{runsWeb("a", "r", "c1", "c1"), runsWeb("b", "r", "c3", "c2"), runsWeb("c", "r", "c2", "c2")},
			"[{web true [{[c3 c2] [b c]} {[c1] [a]}] [] []}]",
		},
		"older releases": {
			[]publishedDeployment{runsWeb("a", "", "c2", ""), runsWeb("b", "r", "c2", "c1"), runsWeb("c", "", "c1", ""), runsWeb("d", "", "c0", "")},
			"[{web true [{[c2 c1] [a b c]} {[c0] [d]}] [] []}]",
		},
		"a revert that one has not fetched": {
			[]publishedDeployment{runsWeb("a", "r", "c1", "c1"), runsWeb("b", "r", "c1", "c3"), runsWeb("c", "r", "c3", "c3")},
			"[{web false [{[c1 c3] [a b c]}] [] []}]",
		},
		"claims that go in a circle": {
			[]publishedDeployment{runsWeb("a", "r", "c1", "c2"), runsWeb("b", "r", "c2", "c1")},
			"[{web false [{[c1 c2] [a b]}] [] []}]",
		},
		"two repositories": {
			[]publishedDeployment{runsWeb("a", "shop", "c1", "c1"), runsWeb("b", "blog", "b1", "b1")},
			"[{web false [{[c1] [a]}] [] []} {web false [{[b1] [b]}] [] []}]",
		},
		"no live release": {
			[]publishedDeployment{runsWeb("a", "r", "c1", "c1"), runsWeb("b", "r", "", "")},
			"[{web false [{[c1] [a]}] [] []}]",
		},
	} {
		t.Run(name, func(t *testing.T) { testkit.Equal(t, fmt.Sprint(summarise(c.machines)), c.want) })
	}
}

func TestASecretIsMissingOrOutdatedButNotBoth(t *testing.T) {
	a, b := runsWeb("a", "r", "c1", "c1"), runsWeb("b", "r", "c1", "c1")
	a.Services[0].OldSecrets, b.Services[0].OldSecrets = []string{"KEY"}, []string{"KEY"}
	b.MissingSecrets = []descriptors.MissingSecrets{{Service: "mailer", Secrets: []string{"SMTP"}}, {Service: "web", Secrets: []string{"KEY"}}}
	testkit.Equal(t, fmt.Sprint(summarise([]publishedDeployment{a, b})), "[{mailer false [] [{SMTP [b]}] []} {web false [{[c1] [a b]}] [{KEY [b]}] [{KEY [a]}]}]")
}
