package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// durationValue is a duration flag that also takes days, weeks and units in words.
type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *durationValue) Set(text string) error {
	length, err := duration.ParseStrict(text)
	if err != nil {
		return fmt.Errorf("%.60q %w. Give %s", text, err, duration.Forms)
	}
	*d = durationValue(length)
	return nil
}

func durationFlag(cmd *cobra.Command, value *time.Duration, name, usage string) {
	cmd.Flags().Var((*durationValue)(value), name, usage)
}

func pageFlags(cmd *cobra.Command, page *fleet.Page, unit string) {
	cmd.Flags().IntVar(&page.Offset, "offset", 0, "skip this many "+unit)
	cmd.Flags().IntVar(&page.Limit, "limit", page.Limit, "show at most this many "+unit+", 0 for all")
}

func require(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

// fromStdin fills the one text flag that was given as "-".
func fromStdin(texts ...*string) error {
	var wanted *string
	for _, text := range texts {
		if *text != "-" {
			continue
		}
		if wanted != nil {
			return fault.New(fault.BadInput, `only one flag can be "-", since there is one stdin`).Fix("Give the others as text.")
		}
		wanted = text
	}
	if wanted == nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, letter.MaxBody+1))
	if err != nil {
		return err
	}
	*wanted = plaintext.DecodeLines(data)
	return letter.CheckSize(len(data))
}

// explainArguments has each command under root name an unexpected argument, or say that one is missing.
func explainArguments(root *cobra.Command) {
	for _, command := range root.Commands() {
		explainArguments(command)
		if fits := command.Args; fits != nil && !command.HasSubCommands() {
			command.Args = func(cmd *cobra.Command, args []string) error { return checkArguments(cmd, args, fits) }
		}
	}
}

func checkArguments(cmd *cobra.Command, args []string, fits cobra.PositionalArgs) error {
	if fits(cmd, args) == nil {
		return nil
	}
	usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	for taken := len(args) - 1; taken >= 0; taken-- {
		if fits(cmd, args[:taken]) == nil {
			return fault.New(fault.BadInput, "unexpected argument %.60q for `%s`", args[taken], usage).
				Fix("Give each value its own flag, and quote a text of several words. `%s --help` lists the flags.", cmd.CommandPath())
		}
	}
	return fault.New(fault.BadInput, "an argument is missing from `%s`", usage).Fix("See `%s --help`.", cmd.CommandPath())
}
