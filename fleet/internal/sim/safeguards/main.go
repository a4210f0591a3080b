// Safeguards shows that the simulation can fail. It takes each safeguard out of the product
// in turn, and expects a seed to miss it. Run it from the repository's root.
//
// The simulation is built once with the tag removable, and the variable WITHOUT names the safeguard.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/fleetpost/fleetpost/internal/safeguard"
)

const (
	maxSeeds = "2000"
	// The safeguards are read from their source, since a program cannot list a package's constants.
	declarations = "internal/safeguard/safeguard.go"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	source, err := os.ReadFile(declarations)
	if err != nil {
		return err
	}
	declared := declaration.FindAllSubmatch(source, -1)
	if len(declared) == 0 {
		return fmt.Errorf("%s declares no safeguard", declarations)
	}
	scratch, err := os.MkdirTemp("", "safeguards-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // It is only a temporary folder.
	simulation := filepath.Join(scratch, "sim.test")
	if output, err := exec.Command("go", "test", "-c", "-vet=off", "-tags=removable", "-o", simulation, "./fleet/internal/sim").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	var errs []error
	for _, match := range declared {
		errs = append(errs, expectMissed(simulation, safeguard.Name(match[1])))
	}
	return errors.Join(errs...)
}

var (
	declaration = regexp.MustCompile(` Name = "(.+)"`)
	violation   = regexp.MustCompile(`VIOLATION +(.*)`)
	failedSeed  = regexp.MustCompile(`--- FAIL: Test\w+/(\d+)`)
)

// testFor names the scenario that comes to a safeguard soonest.
func testFor(name safeguard.Name) string {
	if slices.Contains([]safeguard.Name{safeguard.NeverStarted, safeguard.Idempotent, safeguard.ReceiptSigner, safeguard.ReceiptDigest}, name) {
		return "TestOnlyJobs"
	}
	if name == safeguard.OnlyProven || name == safeguard.KnownFailure {
		return "TestRollouts"
	}
	return "TestSeeds"
}

// expectMissed also runs the seed with the safeguard back in, so that nothing else can be why it failed.
func expectMissed(simulation string, name safeguard.Name) error {
	run := "-test.run=" + testFor(name)
	without := exec.Command(simulation, run, "-test.failfast", "-seeds", maxSeeds)
	without.Env = append(without.Environ(), "WITHOUT="+string(name))
	output, _ := without.CombinedOutput() // It is meant to fail.
	found := violation.FindStringSubmatch(string(output))
	if found == nil {
		return fmt.Errorf("none of %s seeds missed this: %s\n%s", maxSeeds, name, output)
	}
	seed := "0" // If none is named, the set-up that all seeds share has failed.
	if failed := failedSeed.FindSubmatch(output); failed != nil {
		seed = string(failed[1])
	}
	if output, err := exec.Command(simulation, run, "-from", seed, "-seeds", "1").CombinedOutput(); err != nil {
		return fmt.Errorf("seed %s fails with every safeguard in:\n%s", seed, output)
	}
	fmt.Printf("Without %q, seed %s of %s:\n    %s\n", name, seed, testFor(name), found[1])
	return nil
}
