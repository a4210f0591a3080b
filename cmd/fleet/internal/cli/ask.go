package cli

import (
	"bufio"
	"errors"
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
func confirm(keyboard io.Reader, question string) error {
	signal.Reset(os.Interrupt) // Ctrl+C must end a question.
	fmt.Fprintf(os.Stderr, "%s [y/N]: ", question)
	answer, _ := bufio.NewReader(keyboard).ReadString('\n') // No answer is a no.
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return fault.New(fault.Cancelled, "nothing was changed").Fix("Answer y, or add --yes.")
	}
	return nil
}

// readSecret reads a token or the recovery key from stdin.
func readSecret(what string) (text string, err error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		text, err = askSecret(what)
	} else {
		var data []byte
		data, err = io.ReadAll(io.LimitReader(os.Stdin, fleet.MaxSecret+1))
		text = plaintext.Decode(data)
	}
	if err == nil && strings.TrimSpace(text) == "" {
		err = fault.New(fault.BadInput, "stdin has no %s", strings.ToLower(what)).Fix("Paste it, or pipe it in.")
	}
	return text, err
}

// askSecret shows nothing of what is typed. It reads on until the secret is whole, since the shell would get any further lines of a paste.
func askSecret(what string) (text string, err error) {
	state, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(os.Stdin.Fd()), state) //nolint:errcheck // The secret was read all the same.
	screen := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	for prompt := what + ": "; !fleet.IsWholeSecret(text) && len(text) <= fleet.MaxSecret; prompt = "The rest, or Ctrl+D: " {
		line, err := screen.ReadPassword(prompt)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", err
		}
		text += line + "\n"
	}
	return text, nil
}

func recoveryKeyFlag(cmd *cobra.Command, value *string) {
	cmd.Flags().StringVar(value, "recovery-key", "", "sign with the recovery key, which `-` reads from stdin")
}

// readRecoveryKey takes it only from stdin, since arguments show in the list of processes and in the shell's history.
func readRecoveryKey(value *string) (err error) {
	switch *value {
	case "":
		return nil
	case "-":
		*value, err = readSecret("Recovery key")
		return err
	}
	return fault.New(fault.BadInput, "--recovery-key takes only -").
		Fix("Write `--recovery-key -`, and paste or pipe the key in. If you typed the key itself, take it out of the shell's history.")
}
