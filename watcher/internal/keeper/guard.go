package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/watcher/internal/proxy"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// guard is a shell that waits for the keeper to die, and then becomes the next keeper. It holds the keeper's
// sockets and the serving instance's output open, so connections wait and the instance runs on meanwhile.
type guard struct {
	covers
	process *os.Process
	exited  <-chan struct{}
	// lifeline is the other end of the guard's input. Nothing is written to it.
	lifeline *os.File
}

// covers is what a guard holds. It is replaced when that changes.
type covers struct {
	proxy   *proxy.Proxy
	serving *run
	// pauses is set soon after a revival, since the keeper may be dying of a fault of its own.
	pauses bool
}

// updateGuard gives the keeper a guard for as long as the service should run.
func (k *keeper) updateGuard() {
	if k.closing || !k.state.Runs() {
		k.stopGuard()
		return
	}
	now := covers{k.front.proxy, k.serving, time.Since(k.state.Revived).Abs() < 10*time.Second}
	if k.guard != nil && k.guard.covers == now && !isClosed(k.guard.exited) {
		return
	}
	next, err := k.startGuard(now)
	if err != nil && !k.unguarded {
		k.log.Add(0, "starting the keeper's guard: "+err.Error())
	}
	k.stopGuard()
	k.guard, k.unguarded = next, err != nil
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func (k *keeper) stopGuard() {
	if g := k.guard; g != nil {
		_ = g.process.Kill() // It may have ended already.
		<-g.exited
		_ = g.lifeline.Close()
		k.guard = nil
	}
}

func (k *keeper) startGuard(now covers) (*guard, error) {
	var passed handover
	held := [heldFiles]syscall.Conn{controlFile: k.control}
	if now.proxy != nil {
		passed.Listen, held[listenFile] = k.front.listen, now.proxy.Listener()
	}
	if r := now.serving; r != nil {
		passed.Release = r.release.Number
		passed.Instance, held[outputFile] = r.instance.Handle()
	}
	cmd := guardCommand(k.root, passed, now.pauses)
	defer func() {
		for _, file := range cmd.ExtraFiles {
			_ = file.Close() // The guard has its own. A nil one does nothing.
		}
	}()
	for _, conn := range held {
		file, err := duplicate(conn)
		if err != nil {
			return nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd.Stdin = input
	exited, err := proc.Detach(cmd)
	if err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	return &guard{now, cmd.Process, exited, lifeline}, nil
}

// guardCommand has this process's arguments in its environment, so that killing keepers by name spares their guards.
func guardCommand(root string, passed handover, pauses bool) *exec.Cmd {
	encoded, _ := json.Marshal(passed) // It is plain data.
	environment := append(runtimes.Host(), handoverVariable+"="+string(encoded), "PROGRAM_FILE="+programFile(root))
	var script strings.Builder
	script.WriteString("read -r line; ")
	if pauses {
		script.WriteString("sleep 1; ")
	}
	script.WriteString(`[ -x "$ARG0" ] || read -r ARG0 <"$PROGRAM_FILE"; exec`)
	for i, argument := range os.Args {
		environment = append(environment, fmt.Sprintf("ARG%d=%s", i, argument))
		fmt.Fprintf(&script, ` "$ARG%d"`, i)
	}
	cmd := exec.Command("/bin/sh", "-c", script.String())
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = ".", environment, os.Stdout, os.Stderr
	return cmd
}
