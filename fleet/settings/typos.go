package settings

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/fleetpost/fleetpost/internal/machinename"
)

// maxTypoLength bounds the work. No setting is close to a longer name.
const maxTypoLength = 40

// checkTypos reports the keys that look meant for a setting. It passes over others, since the file may define its own variables.
func (r *reader) checkTypos() {
	var known []string
	for _, row := range rows {
		known = append(known, row.key)
	}
	for _, key := range r.file.keys() {
		if len(key) > maxTypoLength || rowOf(key).key != "" {
			continue
		}
		name := strings.ToUpper(key)
		meant := machinename.Nearest(name, known)
		_, alsoSet := r.file.Values[meant]
		near := !alsoSet && levenshtein.ComputeDistance(name, meant) <= min(2, len(meant)/5)
		if near || hasPrefix(name, "WATCHER_", "SELF_DEV_") {
			r.reportTypo(value{r.file.Values[key], fromFile}, rowOf(meant))
		}
	}
}

func (r *reader) reportTypo(typo value, meant setting) {
	notice := fmt.Sprintf("%s line %d: %s is not a setting. The nearest is %s.", r.file.path, typo.Line, typo.Key, meant.key)
	if strings.EqualFold(typo.Key, meant.key) {
		notice = fmt.Sprintf("%s line %d is ignored: write %s in capitals.", r.file.path, typo.Line, meant.key)
	}
	r.notices = append(r.notices, notice)
	r.roles = meant.roles
	if meant.restricts && !r.file.ignores(meant.key) && r.get(meant.key).from == fromDefault {
		r.fail(typo, "is not a setting", "Write "+meant.key+", or remove the line.")
	}
}
