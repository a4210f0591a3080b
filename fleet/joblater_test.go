package fleet

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/event"
)

func TestHowEachProbationStands(t *testing.T) {
	t.Parallel()
	releases := []descriptors.Release{{Service: "old", State: descriptors.ReleaseProven}, {Service: "web", State: descriptors.ReleaseProbation}}
	for news, want := range map[string]string{
		"web:old-secrets web:keeper-restarted":        "",
		"web:degraded web:keeper-restarted":           "web:degraded",
		"web:degraded web:proven":                     "web:proven",
		"web:degraded web:rolled-back":                "web:rolled-back",
		"web:rolled-back web:old-secrets":             "web:rolled-back",
		"web:proven web:degraded":                     "web:proven",
		"old:degraded":                                "",
		"api:proven web:rolled-back other:degraded x": "api:proven web:rolled-back other:degraded",
	} {
		var later []event.Event
		for word := range strings.FieldsSeq(news) {
			service, step, _ := strings.Cut(word, ":")
			later = append(later, event.Event{Service: service, Step: step})
		}
		var words []string
		for _, e := range probations(releases, later) {
			words = append(words, e.Service+":"+e.Step)
		}
		if got := strings.Join(words, " "); got != strings.TrimSpace("old:proven "+want) {
			t.Errorf("after %s: %s", news, got)
		}
	}
}

func TestHintsAreAimedOnce(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"Run `fleet sync`, see `fleet releases`.":      "Run `fleet sync`, see `fleet releases --to edge`.",
		"`fleet services` or `fleet service stop web`": "`fleet services --to edge` or `fleet service stop web --to edge`",
		"End it with `kill 12`.":                       "End it with `kill 12` on edge.",
		"`fleet selfdev renew fix` gives more":         "`fleet selfdev renew fix` on edge gives more",
		"`fleet plan` printed:\ntry `fleet plan`":      "`fleet plan --to edge` printed:\ntry `fleet plan`",
	} {
		if once := aimAt("edge", text); once != want || aimAt("edge", once) != want {
			t.Errorf("%q became %q, and then %q", text, once, aimAt("edge", once))
		}
	}
}
