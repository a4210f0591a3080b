package settings

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/secrets"
)

var connectionOption = regexp.MustCompile(`,([\w.]+)=(?:"([^"]*)"|'([^']*)'|([^,:]*))`)

func secretValues(f file, sharedFolder string) []string {
	var found []string
	add := func(name, text string) { found = append(found, secrets.InSetting(name, text)...) }
	for key, v := range f.Values {
		if v.Problem == nil {
			add(key, v.Text)
		}
	}
	for _, variable := range os.Environ() {
		if key, text, _ := strings.Cut(variable, "="); IsKey(key) {
			add(key, text)
		}
	}
	if isConnectionString(sharedFolder) {
		for _, m := range connectionOption.FindAllStringSubmatch(sharedFolder, -1) {
			add(m[1], cmp.Or(m[2:]...))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
