package cmd_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// onDriveZ is a path as Wine's programs see it.
func onDriveZ(parts ...string) string {
	return "Z:" + strings.ReplaceAll(filepath.Join(parts...), "/", `\`)
}

// buildForWindows gives a folder with fleet.exe, and with scripts that start it and cmd.exe under Wine.
func buildForWindows(t *testing.T) string {
	t.Helper()
	launcher, dir := testkit.Need(t, "on-windows"), t.TempDir() // .ci/wine provides it.
	build := exec.Command("go", "build", "-buildvcs=false", "-tags=wine,commonbackends", "-ldflags=-s -w -checklinkname=0", "-o", dir, "./fleet")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=windows")
	build.Stdout, build.Stderr = t.Output(), t.Output()
	testkit.Must(t, build.Run())
	for name, program := range map[string]string{"fleet": filepath.Join(dir, "fleet.exe"), "cmd": "cmd.exe"} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "#!/bin/sh\nexec %q %q \"$@\"\n", launcher, program), 0o700))
	}
	return dir
}

// windowsPair is a Linux laptop and a Windows builder, which know each other.
func windowsPair(t *testing.T, programs string) (laptop, builder *machine) {
	t.Helper()
	remote := loopback.Local(t)
	laptop, builder = join(t, remote, "laptop"), newMachine(t, "builder")
	builder.bin = programs
	// Wine gives all its programs one profile, whatever USERPROFILE says.
	builder.env = append(builder.env, "FLEETPOST_CONFIG="+onDriveZ(builder.home, ".fleetpost", "config.env"))
	builder.fleet("init", "--remote", onDriveZ(remote.Dir), "--machine", builder.name, "--local-root", onDriveZ(builder.local())).exits(0)
	laptop.sync()
	return laptop, builder
}

func TestWindowsUnderWine(t *testing.T) {
	t.Parallel()
	programs := buildForWindows(t)
	for name, flow := range map[string]func(t *testing.T, laptop, builder *machine){
		"mail": windowsAnswersALetter, "action": windowsSignsAFile, "orphaned hook": windowsHookEndsWithItsParent,
	} {
		t.Run(name, func(t *testing.T) {
			laptop, builder := windowsPair(t, programs)
			flow(t, laptop, builder)
		})
	}
}

func windowsAnswersALetter(t *testing.T, laptop, builder *machine) {
	request := laptop.send("builder", "Größe", "Measure it")
	wantWaiting(t, builder.sync().Status, request.ID)
	builder.put("size.txt", "5\r\n")
	answer := document[fleet.Receipt](builder.fleet("reply", request.ID, "--json", "--text", "Größe: 5", "--attach", "size.txt").exits(0))
	wantWaiting(t, builder.sync().Status)

	wantWaiting(t, laptop.sync().Status, answer.ID)
	got := document[fleet.Reading](laptop.fleet("read", answer.ID, "--json", "--save", "saved").exits(0))
	if !strings.Contains(got.Body, "Größe: 5") || laptop.get("saved/size.txt") != "5\r\n" {
		t.Errorf("the answer is %+v", got)
	}
}

const signBatch = `@echo off
copy /b "%FLEET_IN%\setup.exe" "%FLEET_OUT%\setup-%FLEET_ARG_CHANNEL%.exe" >nul
echo signed for %FLEET_FROM%
`

func windowsSignsAFile(t *testing.T, laptop, builder *machine) {
	builder.put("sign.cmd", strings.ReplaceAll(signBatch, "\n", "\r\n"))
	builder.put(".fleetpost/actions.yaml", fmt.Sprintf(
		"version: 1\nactions:\n  sign:\n    command: [cmd.exe, /c, %q]\n    args: {channel: {pattern: stable|beta}}\n", onDriveZ(builder.home, "sign.cmd")))
	builder.set("ACTIONS_FILE", "actions.yaml")
	builder.grant(laptop, "action:sign")
	builder.sync()
	laptop.sync()

	const installer = "MZ\x00\x1a\r\n\xff"
	laptop.put("setup.exe", installer)
	job := laptop.job(0, "run", "sign", "--to", "builder", "--arg", "channel=beta", "--attach", "setup.exe")
	builder.sync() // Its worker outlives it.
	job = laptop.job(0, "job", job.ID, "--wait", "2m", "--save", "signed")
	builder.work()
	if output := decode[fleet.ActionResult](t, job.Result).Output; output != "signed for laptop\n" {
		t.Errorf("the action printed %q", output)
	}
	if got := laptop.get("signed/setup-beta.exe"); got != installer {
		t.Errorf("it sent back %q", got)
	}
}

func windowsHookEndsWithItsParent(t *testing.T, _, builder *machine) {
	parent := builder.command("cmd", "/c", onDriveZ(builder.bin, "fleet.exe"), "hook", "--wake", "--timeout", "10m")
	testkit.Must(t, parent.Start())
	testkit.Eventually(t, "the hook to wait", func() bool {
		_, err := os.Stat(builder.local("state", "wake.json"))
		return err == nil
	})
	hooks := func() (count int) {
		all, _ := process.Processes()
		for _, p := range all {
			if line, _ := p.Cmdline(); strings.HasPrefix(line, onDriveZ(builder.bin, "fleet.exe")) && strings.Contains(line, "--wake") {
				count++
			}
		}
		return count
	}
	if hooks() != 1 {
		t.Fatalf("%d hooks are running", hooks())
	}
	testkit.Must(t, parent.Process.Kill())
	if parent.Wait() == nil {
		t.Fatal("the kill did not land")
	}
	testkit.Eventually(t, "the hook to end", func() bool { return hooks() == 0 })
}
