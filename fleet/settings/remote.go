package settings

import (
	"path/filepath"
	"runtime"
	"strings"

	"github.com/fleetpost/fleetpost/internal/userpath"
	rclone "github.com/fleetpost/fleetpost/mailbox/remote"
)

const remoteFix = `Set RCLONE_REMOTE to an rclone remote with its colon ("gdrive:"), or to a folder with its last slash ("/mnt/share/").`

// sharedFolder reads COORD_DIR together with RCLONE_REMOTE, since they mean something only once joined.
func (r *reader) sharedFolder(dir value) {
	r.mail.Remote, r.mail.CoordDir = r.locate(r.remote, r.line(dir))
}

// locate checks both halves of the shared folder's name, and makes a local one absolute.
func (r *reader) locate(remote, dir value) (remotePart, dirPart string) {
	switch {
	case remote.from == fromDefault:
		r.fail(remote, "is not set", remoteFix)
	case remote.Text == "" && dir.Text == "":
		r.fail(remote, "is empty, and "+keyCoordDir+" gives no path", remoteFix)
	}
	if dir.from == fromDefault {
		dir.Text = DefaultCoordDir
	}
	switch {
	case !isLocal(remote.Text + dir.Text):
		r.refuseCheckoutConnection(remote, dir)
		return remote.Text, dir.Text
	case remote.Text == "":
		return "", absolute(r.baseOf(dir), r.expandPath(dir))
	}
	expanded := r.expandPath(remote)
	if dir.Text != "" && !strings.ContainsAny(expanded+dir.Text[:1], `/\`) {
		r.fail(remote, "has neither a colon nor a slash", remoteFix)
	}
	// What follows the last separator is the start of a name that COORD_DIR completes.
	folder, start := filepath.Split(expanded)
	const separator = string(filepath.Separator)
	return strings.TrimSuffix(absolute(r.baseOf(remote), folder), separator) + separator + start, dir.Text
}

func (r *reader) checkKeyIsPrivate() {
	shared := r.mail.Remote + r.mail.CoordDir
	if _, inside := userpath.Inside(shared, r.mail.LocalRoot); inside && isLocal(shared) {
		r.fail(r.get(keyLocalRoot), "lies inside the shared folder, where other machines could read this one's private key",
			"Choose a folder that only this machine can read.")
	}
}

// refuseCheckoutConnection keeps a checkout's config.env from giving rclone options, some of which run programs.
func (r *reader) refuseCheckoutConnection(remote, dir value) {
	if !r.file.mailOnly || !rclone.IsConnectionString(remote.Text+dir.Text) {
		return
	}
	culprit := remote
	if remote.from != fromFile || remote.Text == "" {
		if dir.from != fromFile || strings.LastIndex(remote.Text, ":") > 0 {
			return
		}
		culprit = dir
	}
	r.fail(culprit, "makes an rclone connection string, which is ignored in a config.env that was only found in the working directory",
		"If you trust this file, pass it as --config or FLEETPOST_CONFIG.")
}

// isLocal follows rclone: a remote's name ends at a colon or a comma, and holds no slash.
func isLocal(location string) bool {
	if !strings.Contains(location, ":") {
		return true
	}
	// Off Windows "c:/x" is a remote called c, while `c:\x` can only be a misplaced path.
	if windowsRoot.MatchString(location) && location[2] == '\\' || runtime.GOOS == "windows" && filepath.VolumeName(location) != "" {
		return true
	}
	end := location[strings.IndexAny(location, `/\:,`)]
	return end == '/' || end == '\\'
}

func (r *reader) rcloneEnv() map[string]string {
	env := map[string]string{}
	for _, key := range r.file.keys() {
		switch {
		case !strings.HasPrefix(key, "RCLONE_") || key == keyRemote || r.get(key).from != fromFile:
		case key == "RCLONE_CONFIG":
			env[key] = r.path(r.get(key))
		default:
			env[key] = r.get(key).Text
		}
	}
	return env
}
