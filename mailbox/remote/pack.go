package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// maxPlaceBytes keeps a token short enough to paste, and leaves room for an RSA key.
const maxPlaceBytes = 10_000

// carriedName has no dot, since in rclone.conf "a.b" inherits the options of "a". One letter is a drive on Windows.
var carriedName = lazyregexp.New(`^[A-Za-z0-9][\w-]{1,63}$`)

func isCarriedName(name string) bool { return carriedName.MatchString(name) && name != "DEFAULT" }

// packer gives each layer of a remote a name and its settings, so that no connection string travels.
type packer struct {
	settings map[string]map[string]string
	// names has the name given to each remote or connection string.
	names map[string]string
}

func pack(prefix string) (Place, error) {
	if err := loadConfig(); err != nil {
		return Place{}, err
	}
	p := packer{settings: map[string]map[string]string{}, names: map[string]string{}}
	packed, err := p.add(prefix, 0)
	if _, described := errors.AsType[*fault.Error](err); described {
		return Place{}, err
	}
	place := Place{Remote: packed, Settings: p.settings}
	if encoded, _ := json.Marshal(place); err == nil && len(encoded) > maxPlaceBytes {
		err = fmt.Errorf("they take more than %d bytes", maxPlaceBytes)
	}
	if err != nil {
		return Place{}, fault.New(fault.Refused, "the settings of %s cannot travel in a token: %w", New(prefix), err).
			Fix("Invite without `--with-remote`, and set the remote up on the new machine with `fleet remote`.")
	}
	return place, nil
}

// add packs the remote of a path, and gives the path under that remote's new name.
func (p packer) add(path string, depth int) (string, error) {
	parsed, err := parseRemote(path, depth)
	if err != nil {
		return "", err
	}
	if name, done := p.names[parsed.ConfigString]; done {
		return name + ":" + parsed.Path, nil
	}
	info, options, err := readRemote(path)
	if errors.Is(err, fs.ErrorNotFoundInConfigFile) {
		return "", noSuchRemote(parsed.Name)
	}
	if err != nil {
		return "", explainMissingBackend(err)
	}
	if err := changeWrapped(info, options, func(wrapped string) (string, error) { return p.add(wrapped, depth+1) }); err != nil {
		return "", err
	}
	if err := checkOptions(info, options); err != nil {
		if depth > 0 {
			return "", fmt.Errorf("in %s:, %w", parsed.Name, err)
		}
		return "", err
	}
	base := parsed.Name
	if !isCarriedName(base) || len(base) > 60 {
		base = "fleet-" + info.Prefix
	}
	name := base
	for n := 2; p.settings[name] != nil; n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	options["type"] = info.Prefix
	p.settings[name], p.names[parsed.ConfigString] = options, name
	return name + ":" + parsed.Path, nil
}

// readRemote gives the options that are set for a path's remote, wherever that was done.
func readRemote(path string) (*fs.RegInfo, configmap.Simple, error) {
	info, _, _, config, err := fs.ConfigFs(path)
	if err != nil {
		return nil, nil, err
	}
	options := configmap.Simple{}
	for _, option := range info.Options {
		value, set := config.GetPriority(option.Name, configmap.PriorityConfig)
		standard := fmt.Sprint(option.Default)
		may, _ := isPortable(info, option.Name)
		switch {
		case option.Name == "user" && value == "" && standard != "":
			options["user"] = standard // It is this machine's user name.
		case !set, value == "" && (standard == "" || isQuantity(&option)), !may && value == standard:
		case option.Name == "description", strings.HasSuffix(option.Name, "sum_command"): // rclone works those commands out, and notes them.
		default:
			options[option.Name] = onOneLine(value)
		}
	}
	for _, option := range fs.ConfigOptionsInfo {
		for _, name := range []string{"override." + option.Name, "global." + option.Name} {
			if value, set := config.Get(name); set {
				options[name] = value
			}
		}
	}
	return info, options, nil
}

// onOneLine compacts JSON, which a variable may hold on several lines.
func onOneLine(value string) string {
	var compact bytes.Buffer
	if !strings.HasPrefix(value, "{") || !hasControl(value) || json.Compact(&compact, []byte(value)) != nil {
		return value
	}
	return compact.String()
}
