package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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

// checkStrictly sets up the checks of the command line for cmd and every command under it.
// A command takes no arguments unless it says so, and its error names the argument at fault.
func checkStrictly(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if _, isList := flag.Value.(pflag.SliceValue); !isList && flag.Value.Type() != "bool" {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
	if cmd.Args == nil && cmd.HasParent() { // At the root, cobra suggests the nearest command.
		cmd.Args = cobra.NoArgs
	}
	if fits := cmd.Args; !cmd.HasSubCommands() {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return checkArguments(cmd, args, fits) }
	}
	for _, command := range cmd.Commands() {
		checkStrictly(command)
	}
}

// singleValue remembers what a flag that takes one value was given. The flag library keeps only the last.
type singleValue struct {
	pflag.Value
	given []string
}

func (s *singleValue) Set(text string) error {
	if !slices.Contains(s.given, text) {
		s.given = append(s.given, text)
	}
	return s.Value.Set(text)
}

// checkRepeats fails for each flag that takes one value and was given different ones.
func checkRepeats(cmd *cobra.Command) error {
	var errs []error
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if value, single := flag.Value.(*singleValue); single && len(value.given) > 1 {
			errs = append(errs, fault.New(fault.BadInput, "`%s` takes one --%s, and was given both %.60q and %.60q", cmd.CommandPath(), flag.Name, value.given[0], value.given[1]).
				Fix("Nothing was done. Keep one, or run the command once for each."))
		}
	})
	return errors.Join(errs...)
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
