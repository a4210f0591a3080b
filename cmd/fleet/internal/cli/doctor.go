package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/finding"
)

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Check this machine's set-up, and say how to fix what is wrong",
		Long:    "Exits 1 if a check failed. Warnings alone exit 0.",
		Example: "  fleet doctor\n  fleet doctor --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			diagnosis := fleet.Diagnose(cmd.Context(), a.source)
			if !diagnosis.OK {
				a.exit = exitError
			}
			return show(a.console, diagnosis, nil, printDiagnosis)
		},
	}
}

func printDiagnosis(c *console, d fleet.Diagnosis) {
	if len(d.Settings) > 0 {
		c.out.styled(bold, "Settings (%s)", cmp.Or(d.Config, "no file"))
		c.out.table("  ", rows(d.Settings, func(s fleet.Setting) []string { return []string{s.Key, s.From, cmp.Or(s.Value, "(empty)")} }))
		c.out.line("")
	}
	styles := map[finding.Verdict]style{finding.Warning: yellow, finding.Failed: red}
	for _, finding := range d.Findings {
		c.out.styled(styles[finding.Verdict], "%-8s %s: %s", finding.Verdict, finding.Check, finding.Message)
		if finding.Fix != "" {
			c.out.line("%-8s %s", "", finding.Fix)
		}
		if finding.SuggestedFile != "" {
			c.out.line("\n%s", finding.SuggestedFile) // Not indented, so that it can be pasted.
		}
	}
}
