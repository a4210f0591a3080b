package cli

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// offer collects completions of what has been typed.
type offer struct {
	typed string
	// prefix is the finished part of a comma-separated list.
	prefix string
	// named is on the command line or on offer already.
	named []string
	words []cobra.Completion
}

// add leaves out words that a shell would not take as plain text, since other machines choose them.
func (o *offer) add(word, description string) {
	if strings.HasPrefix(word, o.typed) && !strings.ContainsAny(word, " '\"`$\\;&|<>()[]{}*?!#~") && word == plaintext.Line(word) {
		description = strings.NewReplacer("`", "'", "$", "", `\`, "").Replace(plaintext.Cut(plaintext.Line(description), 60))
		// A letter to several machines is listed once for each.
		if !slices.Contains(o.named, word) {
			o.named, o.words = append(o.named, word), append(o.words, cobra.CompletionWithDesc(word, description))
		}
	}
}

// letter offers ids, and file names too once something has been typed.
func (o *offer) letter(id, name, description string) {
	o.add(id, description)
	if o.typed != "" {
		o.add(name, description)
	}
}

// offerFunc adds one kind of name to an offer. It reads only local files.
type offerFunc func(*offer, *fleet.Machine)

// complete offers nothing if the machine has no settings.
func (a *app) complete(o offer, kinds ...offerFunc) ([]cobra.Completion, cobra.ShellCompDirective) {
	if os.Chdir(cmp.Or(a.dir, ".")) == nil {
		if m, err := fleet.Open(a.source); err == nil {
			defer m.Close()
			for _, add := range kinds {
				add(&o, m)
			}
		}
	}
	return o.words, cobra.ShellCompDirectiveNoFileComp
}

// completeArgs offers the names that are not on the command line yet, if the command takes one more.
func (a *app) completeArgs(kinds ...offerFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 && cmd.ValidateArgs(append(args, typed)) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(offer{typed: typed, named: args}, kinds...)
	}
}

func (a *app) completeFlag(cmd *cobra.Command, flag string, kinds ...offerFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.complete(offer{typed: typed}, kinds...)
	}))
}

func completeWords(cmd *cobra.Command, flag string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

func statusOf(m *fleet.Machine) fleet.Status {
	status, _ := m.Status(fleet.Page{}) // A shell has no place to show the error.
	return status
}

func offerMachines(o *offer, m *fleet.Machine) {
	for _, member := range statusOf(m).Fleet {
		o.add(o.prefix+member.Machine, "last cycle "+ago(member.LastCycle))
	}
}

func offerAgents(o *offer, m *fleet.Machine) {
	all, _ := m.Capabilities(fleet.CapabilitiesQuery{MaxCharacters: 1}) // A shell has no place to show the error.
	for _, machine := range all.Machines {
		for _, agent := range machine.Agents {
			if machine.Machine != m.Settings().Machine {
				o.add(o.prefix+fleet.Address(agent, machine.Machine), "an agent on "+machine.Machine)
			}
		}
	}
}

func offerTags(o *offer, m *fleet.Machine) {
	var tags []string
	for _, member := range statusOf(m).Fleet {
		tags = append(tags, member.Tags...)
	}
	slices.Sort(tags)
	for _, tag := range slices.Compact(tags) {
		o.add(o.prefix+"tag:"+tag, "the members with that tag")
	}
}

func offerRecipients(o *offer, m *fleet.Machine) {
	offerSelector(o, m, offerMachines, offerAgents, offerTags)
}

func offerTargets(o *offer, m *fleet.Machine) { offerSelector(o, m, offerMachines, offerTags) }

// offerSelector also completes after a comma.
func offerSelector(o *offer, m *fleet.Machine, kinds ...offerFunc) {
	o.prefix = o.typed[:strings.LastIndex(o.typed, ",")+1]
	for name := range strings.SplitSeq(o.prefix, ",") {
		o.named = append(o.named, o.prefix+name)
	}
	for _, add := range kinds {
		add(o, m)
	}
	o.add(machinename.All, "every other machine")
}

func offerWaiting(o *offer, m *fleet.Machine) {
	for _, s := range statusOf(m).PendingRequests {
		o.letter(s.ID, s.Name, "from "+s.Sender()+": "+s.Topic)
	}
}

func offerSent(o *offer, m *fleet.Machine) {
	for _, s := range statusOf(m).OutstandingSends {
		o.letter(s.ID, s.Name, "to "+s.To+": "+s.Topic)
	}
}

func offerJobs(o *offer, m *fleet.Machine) {
	list, _ := m.Jobs.List(fleet.Page{Limit: 50})
	for _, job := range list.Jobs {
		o.add(job.ID, job.Headline()+": "+job.Topic)
	}
}

func offerServices(o *offer, m *fleet.Machine) {
	list, _ := m.Deploys.Services("")
	for _, service := range list.Services {
		o.add(service.Name, "on "+service.Machine)
	}
}
