package descriptors

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const detectionLimit = 2 * time.Second

// The prompts are comments, so that a search of capabilities does not match their examples.
const ownerPrompts = `
<!-- What can this machine do that the others cannot? Name its hardware, data,
     licences and networks, and the actions it will take. Never put a secret here. -->

<!-- When is it usually awake, and how soon does someone read its mail? -->
`

var toolVersion = lazyregexp.New(`\d+(?:\.\d+)+`)

// StarterCapabilities is the first capabilities.md: what can be detected, then prompts
// for the owner. Whatever cannot be detected in two seconds is left out.
func StarterCapabilities(ctx context.Context, machine string) []byte {
	ctx, cancel := context.WithTimeout(ctx, detectionLimit)
	defer cancel()
	facts := []struct {
		label  string
		detect func(context.Context) string
	}{{"OS", detectOS}, {"CPU", detectCPU}, {"Memory", detectMemory}, {"Toolchains", detectToolchains}}

	lines := make([]string, len(facts))
	var detecting sync.WaitGroup
	for i, fact := range facts {
		detecting.Go(func() {
			if found := plaintext.Line(fact.detect(ctx)); found != "" {
				lines[i] = fmt.Sprintf("- **%s:** %s\n", fact.label, found)
			}
		})
	}
	detecting.Wait()
	return fmt.Appendf(nil, "# %s\n\n%s%s", machine, strings.Join(lines, ""), ownerPrompts)
}

func detectOS(ctx context.Context) string {
	target := runtime.GOOS + "/" + runtime.GOARCH
	platform, _, release, err := host.PlatformInformationWithContext(ctx)
	if err != nil || platform == "" {
		return target
	}
	if platform == "darwin" {
		platform = "macOS"
	}
	return fmt.Sprintf("%s %s (%s)", platform, release, target)
}

func detectCPU(ctx context.Context) string {
	cores := fmt.Sprintf("%d logical cores", runtime.NumCPU())
	if runtime.NumCPU() == 1 {
		cores = "1 core"
	}
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
		return cpus[0].ModelName + ", " + cores
	}
	return cores
}

func detectMemory(ctx context.Context) string {
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%.1f GiB", float64(memory.Total)/(1<<30))
}

// toolchain is a program, and the argument that makes it print its version.
type toolchain struct{ program, versionArg string }

func detectToolchains(ctx context.Context) string {
	python := "python3"
	if runtime.GOOS == "windows" {
		python = "python"
	}
	toolchains := []toolchain{
		{"go", "version"}, {"node", "--version"}, {python, "--version"}, {"cargo", "--version"},
		{"java", "-version"}, {"dotnet", "--version"}, {"ruby", "--version"}, {"php", "--version"},
		{"swift", "--version"}, {"cc", "--version"}, {"nvcc", "--version"}, {"make", "--version"},
		{"docker", "--version"}, {"podman", "--version"}, {"git", "--version"},
	}
	found := make([]string, len(toolchains))
	var asking sync.WaitGroup
	for i, tool := range toolchains {
		asking.Go(func() { found[i] = tool.describe(ctx) })
	}
	asking.Wait()
	return strings.Join(slices.DeleteFunc(found, func(s string) bool { return s == "" }), ", ")
}

// describe gives the program's name, with its version if it tells in time, or "" if it is not installed.
func (t toolchain) describe(ctx context.Context) string {
	path, err := exec.LookPath(t.program)
	if err != nil || isInstallerStub(ctx, path) {
		return ""
	}
	cmd := exec.CommandContext(ctx, path, t.versionArg)
	// A project's files, or a version manager, could otherwise turn the question into a download.
	cmd.Dir = filepath.VolumeName(path) + string(filepath.Separator)
	cmd.Env = append(os.Environ(), "GOTOOLCHAIN=local", "RUSTUP_AUTO_INSTALL=0", "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1")
	cmd.WaitDelay = 100 * time.Millisecond
	output, err := cmd.CombinedOutput()
	if err != nil {
		return t.program
	}
	return strings.TrimSpace(t.program + " " + string(toolVersion().Find(output)))
}

// isInstallerStub reports whether running path would offer to install the real program.
func isInstallerStub(ctx context.Context, path string) bool {
	switch {
	case runtime.GOOS == "windows":
		return strings.Contains(strings.ToLower(path), `\microsoft\windowsapps\`)
	case runtime.GOOS != "darwin" || filepath.Dir(path) != "/usr/bin":
		return false
	case filepath.Base(path) == "java":
		installed, _ := os.ReadDir("/Library/Java/JavaVirtualMachines")
		return len(installed) == 0
	}
	developerDir, err := exec.CommandContext(ctx, "/usr/bin/xcode-select", "--print-path").Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(developerDir)))
	}
	return err != nil
}
