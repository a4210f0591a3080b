//go:build unix

package watcher_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

const needsKey = "secrets: [API_KEY]"

func (r *rig) setKey(value string) { testkit.WriteFile(r.t, r.config.SecretsFile, "API_KEY="+value) }

// key reads as "v1 the-value".
func (r *rig) key() string {
	_, rest, _ := strings.Cut(r.get("/env"), "API_KEY=")
	value, _, _ := strings.Cut(rest, "\n")
	return r.answer() + " " + value
}

// keyedRig has a proven release whose key has since been replaced in the file.
func keyedRig(t *testing.T, part string) *rig {
	r := newRig(t)
	r.setKey("revoked-key")
	r.ship(part, proven, needsKey)
	r.setKey("present-key")
	return r
}

func (r *rig) hasNoProblem() {
	r.t.Helper()
	testkit.EventuallyEqual(r.t, "running healthy", r.health)
	testkit.Equal(r.t, fmt.Sprint(r.service().OldSecrets, r.service().Problem), "[]")
}

func (r *rig) alertsOfTheOldKey() {
	r.t.Helper()
	testkit.EventuallyEqual(r.t, "running healthy", r.health)
	service := r.service()
	testkit.Equal(r.t, fmt.Sprint(service.OldSecrets, service.Alert, " ", service.Fix), "[API_KEY] true fleet service restart web")
	outcomes, err := r.watcher.Outcomes()
	testkit.Must(r.t, err)
	last := outcomes[len(outcomes)-1]
	testkit.Equal(r.t, last.Kind, watcher.OldSecrets)
	contains(r.t, last.Message, "API_KEY")
}

func TestARestartUsesThePresentSecrets(t *testing.T) {
	t.Parallel()
	r := keyedRig(t, "v1")
	testkit.Equal(t, fmt.Sprint(r.service().OldSecrets, r.service().Alert), "[API_KEY] false")
	testkit.Equal(t, fmt.Sprint(r.plan().Services[0].Why), "[its secrets changed: API_KEY]")
	r.do(watcher.Restart, "web")
	testkit.Equal(t, r.key(), "v1 present-key")
	r.hasNoProblem()
	testkit.Equal(t, r.plan().Services[0].Action, watcher.Unchanged)
	r.killEverything()
	r.setKey("key-at-the-reboot")
	r.restore()
	testkit.Equal(t, r.key(), "v1 key-at-the-reboot")

	r.setKey("")
	service, err := r.watcher.Service(t.Context(), watcher.ServiceRequest{Verb: watcher.Restart, Service: "web"})
	testkit.Must(t, err)
	contains(t, fmt.Sprint(service.Alert, service.Problem), "true", "API_KEY that is gone from WATCHER_SECRETS_FILE")
	testkit.Equal(t, r.key(), "v1 key-at-the-reboot")
	testkit.Must(t, os.Remove(r.config.SecretsFile))
	contains(t, r.service().Problem, "its last value of API_KEY", r.config.SecretsFile)
}

func TestARestartWithABadSecretKeepsTheServiceUp(t *testing.T) {
	t.Parallel()
	r := keyedRig(t, "v1 refuses:present-key")
	_, err := r.watcher.Service(t.Context(), watcher.ServiceRequest{Verb: watcher.Restart, Service: "web"})
	fails(t, err, fault.Failed, "old value of API_KEY", "cannot find my wits")
	testkit.Equal(t, r.key(), "v1 revoked-key")
	r.alertsOfTheOldKey()

	r.setKey("corrected-key")
	r.do(watcher.Restart, "web")
	testkit.Equal(t, r.key(), "v1 corrected-key")
	r.hasNoProblem()
}

func TestGoingBackAndTheSecrets(t *testing.T) {
	t.Parallel()
	for way, goBack := range map[string]func(*rig){
		"by a person":  func(r *rig) { r.rollBack() },
		"in probation": func(r *rig) { r.get("/sicken") },
	} {
		for _, keys := range [][]string{{needsKey}, {needsKey, standby}} {
			run := func(name, first, second, want string, check func(*rig)) {
				t.Run(fmt.Sprint(way, keys, name), func(t *testing.T) {
					t.Parallel()
					r := newRig(t)
					r.setKey("revoked-key")
					r.ship(first, proven, keys...)
					r.setKey("present-key")
					r.ship(second, onTrial, keys...)
					goBack(r)
					testkit.EventuallyEqual(t, "2 rolled-back, 1 proven live", r.releases)
					testkit.EventuallyEqual(t, want, r.key)
					check(r)
					r.killEverything()
					r.restore()
					testkit.Equal(t, r.key(), want)
				})
			}
			run("keeps the present value", "v1", "v2", "v1 present-key", (*rig).hasNoProblem)
			run("that does not work with it", "v1 refuses:present-key", "v2", "v1 revoked-key", (*rig).alertsOfTheOldKey)
		}
	}
}

func TestGoingBackFromAChangeOfValuesAlone(t *testing.T) {
	t.Parallel()
	for way, goBack := range map[string]func(*rig){
		"by a person":  func(r *rig) { testkit.Equal(r.t, fmt.Sprint(r.rollBack().Problems[0].OldSecrets), "[API_KEY]") },
		"in probation": func(r *rig) { r.get("/sicken") },
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.setKey("revoked-key")
			r.ship("v1", "probation: 3s", needsKey)
			r.settled("v1", "1 proven live")
			r.setKey("present-key")
			testkit.Must(t, r.tryDeploy(func(e event.Event) {
				testkit.Equal(t, e.Step != "build", true)
				if e.Step == "switch" && way == "in probation" {
					goBack(r)
				}
			}))
			if way != "in probation" {
				goBack(r)
			}
			testkit.EventuallyEqual(t, "2 rolled-back, 1 proven live", r.releases)
			testkit.EventuallyEqual(t, "v1 revoked-key", r.key)
			r.alertsOfTheOldKey()

			r.setKey("revoked-key") // The owner agrees.
			r.hasNoProblem()
		})
	}
}
