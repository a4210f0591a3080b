package fleet_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

const shellHeartbeat = "2026-08-09T14:17:03Z"

// shellFolder makes a machine's folder as shell Fleetpost leaves it.
func (r *rig) shellFolder(name string) {
	r.t.Helper()
	r.put(name+"/capabilities.md", "# "+name+"\n\nHas a GPU.\n")
	r.put(name+"/inventory.md", "# Inventory\n")
	r.put(name+"/last-sync.txt", shellHeartbeat+"\n")
	testkit.Must(r.t, r.folder().Mkdir(r.t.Context(), name+"/inbox/handled"))
}

// shellRequest is a request as shell Fleetpost writes it.
func shellRequest(from, topic, until string) string {
	return fmt.Sprintf("# %s\n\n**From:** %s\n**Date:** 2026-08-09\n**Valid until:** %s\n\n## What I want\n\nThat.\n\n"+
		"## What \"done\" means\n\nIt is done.\n\n## Where to put the answer\n\n%[2]s/inbox/\n", topic, from, until)
}

func TestMailFlowsBothWaysWithAShellMachine(t *testing.T) {
	conforms(t, func(t *testing.T, r *rig) {
		r.shellFolder("gpu")
		r.shellFolder("gpu-box")
		laptop := r.join("laptop")
		member := laptop.status().Fleet[1]
		equal(t, "last cycle", member.LastCycle.Format(time.RFC3339), shellHeartbeat)
		equal(t, "key", member.Key, "")
		mentions(t, testkit.ReadFile(t, laptop.local("fleet/gpu-box/capabilities.md")), "Has a GPU.")

		sent := laptop.send("gpu-box", "Train it")
		holds(t, "their inbox", r.files("gpu-box/inbox"), sent.Filename)
		mentions(t, r.get("gpu-box/inbox/"+sent.Filename), "\n# Train it\n", "\n**From:** laptop\n", "\n**Date:** ", "\n**Valid until:** ",
			"\n## What I want\n", "\n## What \"done\" means\n", "\n## Where to put the answer\n")
		r.move("gpu-box/inbox/"+sent.Filename, "gpu-box/inbox/handled/"+sent.Filename)

		const asked, terse = "2026-08-09-from-gpu-box-need-data.md", "2026-08-09-from-gpu-box-no-heading.md"
		laptop.plant(asked, shellRequest("gpu-box", "Need data", "whenever"))
		laptop.plant(terse, "Only the name says who wrote this.\n")
		equal(t, "news", laptop.sync().SomethingNew, true)
		equal(t, "state", laptop.stateOf(sent.ID), mailbox.Handled)
		equal(t, "topic", laptop.read(asked).Topic, "Need data")
		holds(t, "labels", laptop.read(asked).Labels, mail.Unsigned)
		first, second := laptop.reply(asked, "Here."), laptop.reply(terse, "Seen.")
		holds(t, "their inbox", r.files("gpu-box/inbox"), first.Filename, second.Filename)
		holds(t, "handled/", r.files("laptop/inbox/handled"), asked, terse)
	})
}

func TestShellInstallationOpensAsItIs(t *testing.T) {
	conforms(t, func(t *testing.T, r *rig) {
		const (
			waiting, stale  = "2026-08-09-from-desktop-waiting.md", "2026-08-01-from-desktop-stale.md"
			pending, closed = "2026-08-08-from-laptop-pending.md", "2026-08-07-from-laptop-closed.md"
			changes         = "# Changes\n\nRead long ago.\n"
		)
		text := shellRequest("desktop", "Waiting", "next week")
		r.shellFolder("laptop")
		r.shellFolder("desktop")
		for name, text := range map[string]string{
			"PROTOCOL-CHANGES.md": changes, "laptop/inbox/" + waiting: text, "laptop/inbox/handled/" + stale: "Handled since.",
			"desktop/inbox/" + pending: "Ours.", "desktop/inbox/handled/" + closed: "Ours too.",
		} {
			r.put(name, text)
		}
		laptop := r.blank("laptop")
		for name, text := range map[string]string{
			"inbox/" + waiting: text, "inbox/" + stale: "Handled since.", "PROTOCOL-CHANGES.md": changes, "SIGNAL.md": "# New\n",
			"self/capabilities.md": "Edited by the owner.\n", "self/inventory.md": "Listed by the owner.\n",
			"fleet/desktop/capabilities.md": "Mirrored.\n", "fleet/desktop/last-sync.txt": shellHeartbeat + "\n",
			"state/protocol.ack": mailbox.Digest([]byte(changes)) + "\n",
			"state/sent.log":     "2026-08-08\tdesktop\t" + pending + "\n2026-08-07\tdesktop\t" + closed + "\n",
		} {
			testkit.WriteFile(t, laptop.local(name), text)
		}
		laptop.configure("# Fleetpost", `RCLONE_REMOTE="`+filepath.ToSlash(r.Path)+`"  # with its colon`, `COORD_DIR="agent-coordination"`,
			`MACHINE_NAME="laptop"`, `FLEET="desktop"`, `LOCAL_ROOT="`+filepath.ToSlash(laptop.root)+`"`, `MEMORY_DIR=""`,
			`TIMER_MINUTE="17"`, `FLEETPOST_HOME="$HOME/fleetpost"`)

		status := laptop.status()
		holds(t, "waiting before any cycle", laptop.waiting(), waiting, stale)
		equal(t, "sends", status.OutstandingCount, 2)
		equal(t, "desktop's last cycle", status.Fleet[0].LastCycle.Format(time.RFC3339), shellHeartbeat)
		equal(t, "body", laptop.read(waiting).Body, text)
		mentions(t, laptop.read(pending).Notice, "kept no copy")

		result := laptop.sync()
		equal(t, "news or notice", result.SomethingNew || result.Status.ProtocolChangePending, false)
		holds(t, "waiting", laptop.waiting(), waiting)
		equal(t, pending, laptop.stateOf(pending), mailbox.Pending)
		equal(t, closed, laptop.stateOf(closed), mailbox.Handled)
		equal(t, "capabilities", r.get("laptop/capabilities.md"), "Edited by the owner.\n")
		equal(t, "inventory", r.get("laptop/inventory.md"), "Listed by the owner.\n")
		equal(t, "signal cleared", laptop.handle(waiting).SignalCleared, true)
		holds(t, "handled/", r.files("laptop/inbox/handled"), waiting, stale)
	})
}

func TestShellMachineKeepsItsName(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	r.shellFolder("desktop")
	_, err := r.blank("desktop").init(fleet.Setup{})
	refused(t, err, fault.NameTaken, "shell Fleetpost", "--adopt")
}
