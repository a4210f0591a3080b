//go:build unix

package sim

import (
	"fmt"
	"os"
	"strings"
)

const (
	// The newcomer grants scarce to nobody, and the laptop does not declare repeatable idempotent.
	scarce     = "scarce"
	repeatable = "redo"
)

func isIdempotent(action, machine string) bool { return action == repeatable && machine != laptop }

// grantsOf gives what a machine grants to those that it grants anything.
func grantsOf(machine string) []string {
	grants := []string{"action:work", "action:spare", "action:crash", "action:" + repeatable, "deploy"}
	if machine != newcomer {
		grants = append(grants, "action:"+scarce)
	}
	return grants
}

// The grant of "spare" gets removed, and "tagged" is for those who have the tag. The file is short, since each command reads it several times.
const actionsFile = `version: 1
actions:
  work: {description: W, args: &a {note: {pattern: "arg-.*"}}, command: &c [sh, %[1]q]}
  spare: {description: S, args: *a, command: *c}
  tagged: {description: T, args: *a, command: *c}
  scarce: {description: S, args: *a, command: *c}
  redo: {description: R, args: *a, command: *c, idempotent: %[2]t}
  crash: {description: C, args: *a, command: [sh, %[1]q, crash]}
`

// actionScript notes that it ran, and with which files. "crash" then pulls the plug, in the middle of its job.
const actionScript = `home=${0%/*} line="$FLEET_JOB $FLEET_ARG_NOTE"
cd "$FLEET_IN"
for file in * */*; do
	[ -f "$file" ] && read -r text < "$file" && line="$line $file=$text"
done
echo "$line" >> "$home/runs"
[ "$1" = crash ] && exec ln -sfn /dev/null "$home/root"
case $FLEET_ARG_NOTE in *makes*) echo "made-by-$FLEET_JOB" > "$FLEET_OUT/$FLEET_JOB" ;; esac
case $FLEET_ARG_NOTE in *fails*) exit 1 ;; esac
`

func (m *machine) writeActions() {
	m.write("action.sh", actionScript)
	m.write("actions.yaml", fmt.Sprintf(actionsFile, m.path("action.sh"), isIdempotent(repeatable, m.name)))
}

// start is an action's own word that it has begun.
type start struct {
	job, note, machine string
	// files has NAME=TEXT for each file in its $FLEET_IN.
	files []string
}

func (m *machine) starts() (starts []start) {
	runs, _ := os.ReadFile(m.path("runs")) // There is none before the first.
	for line := range strings.Lines(string(runs)) {
		words := strings.Fields(line)
		starts = append(starts, start{words[0], words[1], m.name, words[2:]})
	}
	return starts
}

// newStarts gives each start once.
func (m *machine) newStarts() []start {
	starts := m.starts()[m.checkedStarts:]
	m.checkedStarts += len(starts)
	return starts
}

// runs has a job's id for each time that an action has started here, or on the clone.
func (m *machine) runs() (jobs []string) {
	if m == nil {
		return nil
	}
	for _, s := range m.starts() {
		jobs = append(jobs, s.job)
	}
	return append(jobs, m.clone.runs()...)
}
