package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// canAsk reports whether a person is there to answer a question.
func canAsk(c *console) bool { return !c.json && term.IsTerminal(int(os.Stdin.Fd())) }

// confirm fails unless the answer is yes.
func confirm(question string) error {
	signal.Reset(os.Interrupt) // Ctrl+C must end a question.
	fmt.Fprintf(os.Stderr, "%s [y/N]: ", question)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return fault.New(fault.Cancelled, "nothing was changed").Fix("Answer y, or add --yes.")
	}
	return nil
}

// readSecret reads stdin. A terminal does not show what is typed.
func readSecret(c *console, what string) (string, error) {
	var data []byte
	var err error
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		fmt.Fprintf(os.Stderr, "%s: ", what)
		data, err = term.ReadPassword(stdin)
		c.errOut.line("")
	} else {
		data, err = io.ReadAll(io.LimitReader(os.Stdin, fleet.MaxSecret+1))
	}
	text := plaintext.Decode(data)
	if err == nil && strings.TrimSpace(text) == "" {
		err = fault.New(fault.BadInput, "stdin has no %s", strings.ToLower(what)).Fix("Paste it, or pipe it in.")
	}
	return text, err
}

func recoveryKeyFlag(cmd *cobra.Command, value *string) {
	cmd.Flags().StringVar(value, "recovery-key", "", "sign with the recovery key, which `-` reads from stdin")
}

// readRecoveryKey takes it only from stdin, since arguments show in the list of processes and in the shell's history.
func readRecoveryKey(c *console, value *string) (err error) {
	switch *value {
	case "":
		return nil
	case "-":
		*value, err = readSecret(c, "Recovery key")
		return err
	}
	return fault.New(fault.BadInput, "--recovery-key takes only -").
		Fix("Write `--recovery-key -`, and paste or pipe the key in. If you typed the key itself, take it out of the shell's history.")
}
