package remote

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"

	"github.com/fleetpost/fleetpost/internal/secrets"
)

// ownRemoteOptions may be added to a remote of the new machine's own, since they cannot send its login elsewhere.
const ownRemoteOptions = "root_folder_id team_drive shared_with_me use_trash hard_delete no_check_bucket chunk_size"

// checkAddress says why a path cannot travel without settings, or gives the remotes that it names.
func checkAddress(path string, depth int) (names []string, err error) {
	parsed, err := parseRemote(path, depth)
	if err != nil {
		return nil, err
	}
	if !IsConnectionString(path) {
		return []string{parsed.Name}, nil
	}
	if _, found := secrets.Find(path, nil); found || hasControl(path) {
		return nil, errors.New("its connection string holds a secret or a control character")
	}
	kind, standsAlone := strings.CutPrefix(parsed.Name, ":")
	if !standsAlone {
		for name := range parsed.Config {
			if !listed(ownRemoteOptions, name) {
				return nil, fmt.Errorf("it sets %.40q on a remote of this machine's own", name)
			}
		}
		return []string{parsed.Name}, nil
	}
	info, err := fs.Find(kind)
	if err != nil {
		return nil, explainMissingBackend(err)
	}
	for _, check := range []func(*fs.RegInfo, configmap.Simple) error{checkOptions, checkNoLogin, checkEnvironment} {
		if err := check(info, parsed.Config); err != nil {
			return nil, err
		}
	}
	err = changeWrapped(info, parsed.Config, func(wrapped string) (string, error) {
		inner, err := checkAddress(wrapped, depth+1)
		names = append(names, inner...)
		return wrapped, err
	})
	return names, err
}

func checkNoLogin(info *fs.RegInfo, options configmap.Simple) error {
	for name, value := range options {
		// An address can have a login before its host or in its query.
		inAddress := listed("url endpoint host", name) && strings.ContainsAny(value, "@?#")
		if _, private := isPortable(info, name); private || inAddress {
			return fmt.Errorf("the option %q may hold a login", name)
		}
	}
	return nil
}
