package deploy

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
