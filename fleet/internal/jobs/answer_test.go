package jobs

import "testing"

func TestHintsAreAimedOnce(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"Run `fleet sync`, see `fleet releases`.":      "Run `fleet sync`, see `fleet releases --to edge`.",
		"`fleet services` or `fleet service stop web`": "`fleet services --to edge` or `fleet service stop web --to edge`",
		"End it with `kill 12`.":                       "End it with `kill 12` on edge.",
		"`fleet selfdev renew fix` gives more":         "`fleet selfdev renew fix` on edge gives more",
		"`fleet plan` printed:\ntry `fleet plan`":      "`fleet plan --to edge` printed:\ntry `fleet plan`",
	} {
		if once := AimAt("edge", text); once != want || AimAt("edge", once) != want {
			t.Errorf("%q became %q, and then %q", text, once, AimAt("edge", once))
		}
	}
}
