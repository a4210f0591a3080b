package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/fs/config/obscure"
)

// unpacker checks the remotes that a token carries, and finds each a name on this machine.
type unpacker struct {
	carried map[string]map[string]string
	// names has the local name of each carried remote, and remotes the settings under each local name.
	names   map[string]string
	remotes map[string]configmap.Simple
}

func (p Place) unpack() (prefix string, keep func() error, err error) {
	if err := loadConfig(); err != nil {
		return "", nil, err
	}
	unkept.changing.Lock()
	defer unkept.changing.Unlock()
	u := unpacker{carried: p.Settings, names: map[string]string{}, remotes: map[string]configmap.Simple{}}
	prefix, err = u.add(p.Remote, 0)
	if err != nil {
		return "", nil, refuseToken(err)
	}
	for name, options := range u.remotes {
		if !hasType(name) {
			unkept.remotes.Store(name, options)
		}
	}
	return prefix, func() error { return keepRemotes(u.remotes) }, nil
}

// add takes in the remote of a path, and gives the path under that remote's local name.
func (u unpacker) add(path string, depth int) (string, error) {
	parsed, err := parseRemote(path, depth)
	if err != nil {
		return "", err
	}
	if IsConnectionString(path) {
		return "", errors.New("its settings hold a connection string")
	}
	if name, done := u.names[parsed.Name]; done {
		return name + ":" + parsed.Path, nil
	}
	options := configmap.Simple(maps.Clone(u.carried[parsed.Name]))
	if options == nil || !isCarriedName(parsed.Name) {
		return "", fmt.Errorf("it names a remote %.70q, which it does not carry or may not define", parsed.Name)
	}
	info, err := fs.Find(options["type"])
	if err != nil {
		return "", explainMissingBackend(err)
	}
	delete(options, "type")
	if err := changeWrapped(info, options, func(wrapped string) (string, error) { return u.add(wrapped, depth+1) }); err != nil {
		return "", err
	}
	if err := checkOptions(info, options); err != nil {
		return "", err
	}
	if err := checkEnvironment(info, options); err != nil {
		return "", err
	}
	options["type"] = info.Prefix
	name := parsed.Name
	for n := 2; u.remotes[name] != nil || isTaken(name) && !isSameRemote(name, options); n++ {
		name = parsed.Name + "-" + strconv.Itoa(n)
	}
	u.names[parsed.Name], u.remotes[name] = name, options
	return name + ":" + parsed.Path, nil
}

// hasType reports whether rclone would find a remote of that name.
func hasType(name string) bool {
	_, found := fs.ConfigMap("", nil, name, nil).Get("type")
	return found
}

// isTaken reports whether a new remote of that name would mix with settings that this machine has.
func isTaken(name string) bool {
	// In rclone.conf, "name.other" would inherit the new remote's options, such as its endpoint.
	inFile := func(section string) bool { return strings.HasPrefix(section+".", name+".") }
	inEnvironment := func(variable string) bool {
		return strings.HasPrefix(strings.ToUpper(variable), fs.ConfigToEnv(name, ""))
	}
	return hasType(name) || slices.ContainsFunc(config.Data().GetSectionList(), inFile) || slices.ContainsFunc(os.Environ(), inEnvironment)
}

// isSameRemote reports whether this machine's remote of that name has these settings.
func isSameRemote(name string, settings configmap.Simple) bool {
	info, options, err := readRemote(name + ":")
	if err != nil {
		return false
	}
	options["type"] = info.Prefix
	return maps.Equal(essence(info, options), essence(info, settings))
}

// essence leaves out what differs between two copies of one remote.
func essence(info *fs.RegInfo, settings configmap.Simple) configmap.Simple {
	kept := configmap.Simple{}
	for name, value := range settings {
		var token struct {
			Refresh string `json:"refresh_token"`
		}
		switch option := info.Options.Get(name); {
		case name == "shell_type", name == "hashes": // rclone notes them at the first login.
		case name == "token" && json.Unmarshal([]byte(value), &token) == nil && token.Refresh != "":
			kept[name] = token.Refresh
		case option != nil && option.IsPassword:
			// Obscuring a password gives another text each time.
			kept[name] = value
			if password, err := obscure.Reveal(value); err == nil {
				kept[name] = password
			}
		default:
			kept[name] = value
		}
	}
	return kept
}
