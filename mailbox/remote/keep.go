package remote

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config"
	"github.com/rclone/rclone/fs/config/configmap"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// unkept has the remotes from tokens that are not yet in rclone.conf. They are not in rclone's own
// store, which it saves whenever it renews a login, nor in the environment, which programs inherit.
var unkept struct {
	changing sync.Mutex
	remotes  sync.Map // of configmap.Simple, by name
}

func init() {
	fromFile := fs.ConfigFileGet
	fs.ConfigFileGet = func(section, key string) (string, bool) {
		if options, found := unkept.remotes.Load(section); found {
			return options.(configmap.Simple).Get(key)
		}
		return fromFile(section, key)
	}
}

// keepRemotes adds to rclone.conf those of the remotes that it lacks.
func keepRemotes(remotes map[string]configmap.Simple) error {
	unkept.changing.Lock()
	defer unkept.changing.Unlock()
	path := config.GetConfigPath()
	if path == "" {
		return fault.New(fault.BadSettings, "rclone has no settings file in which to keep the token's remote").
			Fix("Set RCLONE_CONFIG to a file's path, or unset it.")
	}
	missing := map[string]configmap.Simple{}
	for name, options := range remotes {
		if !config.Data().HasSection(name) {
			missing[name] = options
			continue
		}
		unkept.remotes.Delete(name)
		if !isSameRemote(name, options) {
			return fault.New(fault.Exists, "another remote called %q has just been added to %s", name, path).Fix("Run the command again.")
		}
	}
	if len(missing) == 0 {
		return nil
	}
	add := appendRemotes
	if config.IsEncrypted() {
		add = saveRemotes
	}
	// Loading takes in what was written, or drops what could not be.
	if err := errors.Join(add(userpath.Resolve(userpath.Absolute(path, "")), missing), config.Data().Load()); err != nil {
		return fault.New(fault.BadSettings, "cannot keep the token's remote in %s: %w", path, err).
			Fix("Let this user write that file and its folder, or set RCLONE_CONFIG to another file.")
	}
	for name := range missing {
		unkept.remotes.Delete(name)
	}
	return nil
}

// appendRemotes leaves the file's text as it is. rclone's own writer would drop the comments at its end.
func appendRemotes(path string, remotes map[string]configmap.Simple) error {
	text, err := statefile.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(remotes)) {
		if len(text) > 0 {
			text = append(text, '\n')
		}
		text = fmt.Appendf(text, "[%s]\ntype = %s\n", name, remotes[name]["type"])
		for _, key := range slices.Sorted(maps.Keys(remotes[name])) {
			if key != "type" {
				text = fmt.Appendf(text, "%s = %s\n", key, remotes[name][key])
			}
		}
	}
	return statefile.Write(path, text)
}

// saveRemotes is for an encrypted file, which only rclone can write.
func saveRemotes(path string, remotes map[string]configmap.Simple) error {
	// rclone keeps the mode that the file has.
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	for name, options := range remotes {
		for key, value := range options {
			config.Data().SetValue(name, key, value)
		}
	}
	return config.Data().Save()
}
