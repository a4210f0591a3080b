package record

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/servicelog"
)

const version = 1

const format statefile.Format[Service] = 1

// Dir is the folder of a service of the watcher whose folder is root.
func Dir(root, service string) string { return filepath.Join(root, "services", service) }

func file(root, service string) string { return filepath.Join(Dir(root, service), "state.json") }

// A record is kept twice, since nothing else says which release should run.
func copiesDir(root string) string { return filepath.Join(root, "copies") }

func copyFile(root, service string) string { return filepath.Join(copiesDir(root), service+".json") }

// Load reads a service's state, from its copy if need be. One that was never deployed has the zero state.
func Load(root, service string) (*Service, error) {
	var damaged bool
	for _, path := range []string{file(root, service), copyFile(root, service)} {
		state, found, err := format.Load(path)
		switch {
		case fault.Is(err, fault.Damaged):
			damaged = true
		case err != nil || found:
			state.migrate()
			return &state, err
		}
	}
	return &Service{Lost: damaged || servicelog.Exists(Dir(root, service))}, nil
}

// migrate drops each standby that may have been only a default.
func (s *Service) migrate() {
	for i := 0; s.Version < version && i < len(s.Releases); i++ {
		s.Releases[i].Spec.Settings.Standby = false
	}
}

// Save replaces the service's state, and then its copy.
func (s *Service) Save(root, service string) error {
	s.Version = version
	if err := format.Save(file(root, service), *s); err != nil {
		return err
	}
	// The change holds by now. An old copy could bring back a release that has failed since.
	if format.Save(copyFile(root, service), *s) != nil {
		_ = statefile.Remove(copyFile(root, service))
	}
	return nil
}

// Intact reports whether the service's state and its copy can both be read.
func Intact(root, service string) bool {
	return !slices.ContainsFunc([]string{file(root, service), copyFile(root, service)}, func(path string) bool {
		_, found, err := statefile.Format[struct{}](format).Load(path)
		return !found || err != nil
	})
}

// Names lists the services that ever had a keeper.
func Names(root string) (names []string, err error) {
	folders, err := os.ReadDir(Dir(root, ""))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, entry := range folders {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	copies, _ := os.ReadDir(copiesDir(root)) // They matter only where a folder is gone.
	for _, entry := range copies {
		if name, isCopy := strings.CutSuffix(entry.Name(), ".json"); isCopy && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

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
