package remote

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rclone/rclone/fs/fspath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// Place tells another machine where a remote is. It travels as compact JSON inside a token.
// An empty Place tells nothing, and the other machine has to name the remote itself.
type Place struct {
	// Remote is a prefix of rclone's that is not local.
	Remote string `json:"r,omitempty"`
	// Settings has the options of Remote and of each remote that it wraps, by their names.
	Settings map[string]map[string]string `json:"s,omitempty"`
	// Folder is a local prefix, with forward slashes.
	Folder string `json:"f,omitempty"`
	// InHome is Folder's folder as seen from the inviter's home, if it lies there.
	InHome string `json:"h,omitempty"`
}

const giveRemote = "Give `fleet join` the place of the shared folder with `--remote`. `fleet remote` adds a remote."

// PlaceOf describes RCLONE_REMOTE, to which COORD_DIR is later joined.
// Without withSettings the result holds no secret.
func PlaceOf(prefix string, withSettings bool) (Place, error) {
	parsed, err := fspath.Parse(prefix)
	isRemote := err == nil && parsed.Name != ""
	switch {
	case isRemote && withSettings:
		return pack(prefix)
	case isRemote:
		if _, err := checkAddress(prefix, 0); err == nil {
			return Place{Remote: prefix}, nil
		}
		return Place{}, nil
	case withSettings && filepath.IsAbs(prefix):
		return Place{}, fault.New(fault.BadInput, "the shared folder is a local folder, so there are no rclone settings to put in a token").
			Fix("Invite without `--with-remote`, and mount or sync the folder on the new machine.")
	case withSettings:
		return Place{}, fault.New(fault.BadSettings, "RCLONE_REMOTE names no rclone remote, so there are no settings to put in a token").
			Fix("Put the remote's name and colon in RCLONE_REMOTE, or invite without `--with-remote`.")
	case !filepath.IsAbs(prefix):
		return Place{}, nil // COORD_DIR says where it is.
	}
	place := Place{Folder: filepath.ToSlash(prefix)}
	folder, _ := filepath.Split(prefix)
	if relative, inside := userpath.Inside(userpath.Absolute("~", ""), folder); inside {
		place.InHome = filepath.ToSlash(relative)
	}
	return place, nil
}

// HasSettings reports whether it carries a remote's rclone settings, with the login.
func (p Place) HasSettings() bool { return len(p.Settings) > 0 }

// Needs is one sentence on what the new machine must already have, or "" if nothing.
func (p Place) Needs() string {
	switch {
	case p.HasSettings():
		return ""
	case p.Folder != "":
		folder, _ := path.Split(p.Folder)
		if p.InHome != "" {
			return "The new machine needs the folder " + strconv.Quote(folder) + " or " + strconv.Quote(path.Join("~", p.InHome)+"/") + "."
		}
		return "The new machine needs the folder " + strconv.Quote(folder) + "."
	}
	names, err := checkAddress(p.Remote, 0)
	if err != nil {
		return "The token does not say where the shared folder is, so `fleet join` needs `--remote`."
	}
	if len(names) == 0 {
		return ""
	}
	for i, name := range names {
		names[i] = strconv.Quote(name)
	}
	slices.Sort(names)
	return "The new machine needs an rclone remote called " + strings.Join(slices.Compact(names), " and one called ") + "."
}

// Open checks a place that came from a token, which is untrusted, and gives the prefix to use here.
// Whatever is joined to that prefix is only a path. Carried settings work in this process at once,
// but nothing is written to disk until keep is called, which can be repeated.
func (p Place) Open() (prefix string, keep func() error, err error) {
	switch {
	case p.HasSettings():
		return p.unpack()
	case p.Folder != "":
		prefix, err = p.findFolder()
	case p.Remote != "":
		prefix, err = p.findRemote()
	default:
		err = fault.New(fault.BadInput, "the token does not say where the shared folder is, since the inviter's address for it may hold a login").Fix(giveRemote)
	}
	if err != nil {
		return "", nil, err
	}
	return prefix, func() error { return nil }, nil
}

func (p Place) findRemote() (string, error) {
	names, err := checkAddress(p.Remote, 0)
	if err != nil {
		return "", refuseToken(err)
	}
	if err := loadConfig(); err != nil {
		return "", err
	}
	for _, name := range names {
		if !hasType(name) {
			return "", fault.New(fault.BadSettings, "the shared folder is on an rclone remote called %q, which this machine does not have", name).
				Fix("Add it with `fleet remote`, name another with `--remote`, or ask for an invite made with `--with-remote`.")
		}
	}
	return p.Remote, nil
}

func (p Place) findFolder() (string, error) {
	folder, start := path.Split(p.Folder)
	folders := []string{filepath.FromSlash(folder)}
	if inHome := filepath.FromSlash(p.InHome); filepath.IsLocal(inHome) {
		folders = append(folders, userpath.Absolute("~/"+inHome, ""))
	}
	const separator = string(filepath.Separator)
	for _, dir := range folders {
		// Windows would log in to the server that a path such as \\server\share names.
		if !filepath.IsAbs(dir) || len(filepath.VolumeName(dir)) > len("C:") || hasControl(dir+start) {
			continue
		}
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return strings.TrimSuffix(filepath.Clean(dir), separator) + separator + start, nil
		}
	}
	return "", fault.New(fault.NoFolder, "the shared folder is in %q, which was not found on this machine", folder).
		Fix("Mount or sync that folder, or give `fleet join` its path here with `--remote`.")
}

// refuseToken gives the fix for a place that no honest invite would hold, or that is unsafe on this machine.
func refuseToken(err error) error {
	if _, described := errors.AsType[*fault.Error](err); described {
		return err
	}
	return fault.New(fault.Refused, "the token's remote is not used: %w", err).Fix(giveRemote)
}
