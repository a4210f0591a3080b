package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func replyCommand(a *app) *cobra.Command {
	var answer fleet.Answer
	var to []string
	cmd := &cobra.Command{
		Use:   "reply LETTER --text T",
		Short: "Answer a request and mark it handled",
		Example: `  fleet reply 3f2a --text "Built; the smoke test passed." --attach setup.exe
  fleet reply 3f2a --text "Started, about an hour to go." --keep-open`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerWaiting),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Receipt, error) {
			if err := fromStdin(&answer.Text); err != nil {
				return fleet.Receipt{}, err
			}
			answer.Letter, answer.To = args[0], strings.Join(to, ",")
			return m.Mail.Reply(ctx, answer)
		}, printReceipt),
	}
	flags := cmd.Flags()
	flags.StringVar(&answer.Text, "text", "", "what you did and how you verified it; - reads stdin")
	flags.StringArrayVar(&answer.Attach, "attach", nil, attachHelp)
	flags.BoolVar(&answer.KeepOpen, "keep-open", false, "leave the request waiting")
	flags.StringSliceVar(&to, "to", nil, "the `machines` to answer, if the letter does not show who sent it")
	flags.BoolVar(&answer.AllowSecrets, "allow-secrets", false, allowSecretsHelp)
	require(cmd, "text")
	a.completeFlag(cmd, "to", offerMachines)
	return cmd
}
