package record

import (
	"path/filepath"
	"slices"
	"strconv"

	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Values are those of secrets, by name.
type Values map[string]string

// SecretsDir holds a service's own values, so that its keeper never reads the file that has those of other services.
func SecretsDir(root, service string) string { return filepath.Join(Dir(root, service), "secrets") }

// SecretsFormat is the format of [SecretsFile].
const SecretsFormat statefile.Format[Values] = 1

// SecretsFile holds the values with which a release was deployed, or last served.
func SecretsFile(root, service string, release int) string {
	return filepath.Join(SecretsDir(root, service), strconv.Itoa(release)+".json")
}

// KeptSecrets reads [SecretsFile]. One that cannot be read has no values.
func KeptSecrets(root, service string, release int) Values {
	values, _, _ := SecretsFormat.Load(SecretsFile(root, service, release))
	return values
}

// Differing gives those of the names that have another value in other, or none.
func (v Values) Differing(other Values, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return v[name] == other[name] })
}

// SecretNames gives the secrets that any kept release needs.
func (s *Service) SecretNames() (names []string) {
	for _, release := range s.Releases {
		if !release.Pruned {
			names = append(names, release.Spec.Settings.Secrets...)
		}
	}
	return names
}
