package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// fewNames is how many machines a line of the summary names.
	fewNames = 5
	// fewLines is how many versions of a service, or different troubles, get a line.
	fewLines = 8
)

// printServiceSummary comes last, so that it stays on the screen.
func printServiceSummary(c *console, list fleet.Services) {
	var versions [][]cell
	var secrets []string
	for _, s := range list.Summary {
		versions = append(versions, versionRows(s)...)
		for _, missing := range s.MissingSecrets {
			secrets = append(secrets, fmt.Sprintf("%s lacks the secret %s on %s. Add it to WATCHER_SECRETS_FILE there.", s.Service, missing.Secret, lists.Some(missing.Machines, fewNames)))
		}
		for _, old := range s.OldSecrets {
			secrets = append(secrets, fmt.Sprintf("%s runs with an outdated %s on %s. Run `fleet service restart %[1]s` there.", s.Service, old.Secret, lists.Some(old.Machines, fewNames)))
		}
	}
	compared := len(list.Watchers) > 1 && len(versions) > 0
	if !compared && len(secrets) == 0 {
		return
	}
	c.out.line("")
	if compared {
		c.out.grid([]string{"SERVICE", "SOURCE", "COMMIT", "COUNT", "MACHINES"}, versions)
	}
	for _, line := range secrets {
		c.out.styled(yellow, "%s", plaintext.Line(line))
	}
	if len(secrets) == 0 {
		c.out.line("No secret is missing or outdated.")
	}
}

func versionRows(s fleet.ServiceSummary) (table [][]cell) {
	verdict := cell{"same", green}
	if s.Differs {
		verdict = cell{"differs", yellow}
	}
	versions := s.Versions
	if len(versions) > fewLines {
		var rest fleet.ServiceVersion
		for _, v := range versions[fewLines-1:] {
			rest.Commits, rest.Machines = append(rest.Commits, v.Commits...), append(rest.Machines, v.Machines...)
		}
		versions = append(slices.Clone(versions[:fewLines-1]), rest)
	}
	for _, v := range versions {
		commit := fmt.Sprintf("%.12s", v.Commits[0])
		if len(v.Commits) > 1 {
			commit += fmt.Sprintf(" +%d", len(v.Commits)-1)
		}
		table = append(table, []cell{{text: s.Service}, verdict, {text: commit}, {text: fmt.Sprint(len(v.Machines))}, {text: lists.Some(v.Machines, fewNames)}})
	}
	return table
}

// trouble is something that is wrong on a machine.
type trouble struct{ machine, text string }

// printFoldedWatchers gives each trouble once, with the machines that have it.
func printFoldedWatchers(c *console, list fleet.Services) {
	oldest := slices.MaxFunc(list.Watchers, func(a, b fleet.Watching) int { return a.AgeSeconds - b.AgeSeconds })
	c.out.styled(bold, "%d watchers. The oldest status is that of %s, as of %s.", len(list.Watchers), plaintext.Line(oldest.Machine), ago(&oldest.AsOf))
	sets := fold(troublesOf(list), func(t trouble) string { return t.text })
	for _, same := range sets[:min(len(sets), fewLines)] {
		var machines []string
		for _, t := range same {
			machines = append(machines, t.machine)
		}
		c.out.styled(red, "  %s", plaintext.Line(lists.Some(machines, fewNames)+": "+same[0].text))
	}
	if len(sets) > fewLines {
		c.out.styled(red, "  There are %d more problems.", len(sets)-fewLines)
	}
	c.out.line("--to MACHINE or --all shows them in full.")
}

// troublesOf gives the services' first. It leaves secrets to the summary.
func troublesOf(list fleet.Services) (all []trouble) {
	for _, s := range list.Services {
		switch {
		case s.State != descriptors.ServiceRunning:
			all = append(all, trouble{s.Machine, s.Name + " is " + string(s.State)})
		case s.Health == descriptors.Unhealthy:
			all = append(all, trouble{s.Machine, s.Name + " is unhealthy"})
		}
	}
	for _, w := range list.Watchers {
		if text := cmp.Or(w.FetchError, w.Problem); text != "" {
			all = append(all, trouble{w.Machine, strings.ReplaceAll(text, " "+w.Machine+" ", " it ")})
		}
		if w.Undeployed > 0 {
			all = append(all, trouble{w.Machine, "there are commits that are not deployed"})
		}
	}
	return all
}
