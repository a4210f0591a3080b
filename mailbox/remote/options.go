package remote

import (
	"context"
	"slices"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"
)

// optionsFor gives the options in which a mailbox differs from what rclone would do with a backend.
func (c *connection) optionsFor(ctx context.Context, info *fs.RegInfo, config *configmap.Map) (configmap.Simple, error) {
	if !slices.Contains([]string{"alias", "crypt", "s3"}, info.Name) {
		c.needsHead.Store(true)
	}
	if info.Name == "sftp" {
		return c.remote.hostKeyOptions(ctx, info, config)
	}
	options := configmap.Simple{}
	if info.Name == "ftp" && c.listHidden {
		options["force_list_hidden"] = "true"
	}
	// A download_url has its own way of saying that a file is absent, and a look-up of an old version is a listing.
	if info.Name == "s3" && !c.needsHead.Load() && !isSet(config, "download_url") && !isSet(config, "version_at") {
		options["no_head_object"] = "true" // See [Folder.ReadNamed].
	}
	// Such a batch is committed after the upload has returned, or never if the process ends first.
	if mode, _ := config.Get("batch_mode"); mode == "async" {
		options["batch_mode"] = "sync"
	}
	if name, value := noTrash(info, config); name != "" && !isSet(config, name) {
		options[name] = value
	}
	return options, nil
}

// noTrash gives the option by which a backend deletes for good, if it has one that is safe.
func noTrash(info *fs.RegInfo, config configmap.Getter) (name, value string) {
	sharedDrive, _ := config.Get("team_drive")
	switch {
	case sharedDrive != "":
		return "", "" // Only its managers may.
	case info.Name == "b2":
		return "", "" // It would delete one version and bring back the one before. See [Folder.RemoveFolder].
	case info.Options.Get("use_trash") != nil:
		return "use_trash", "false"
	case info.Options.Get("hard_delete") != nil:
		return "hard_delete", "true"
	}
	return "", ""
}

// isSet reports whether the user has given an option a value.
func isSet(config *configmap.Map, name string) bool {
	value, _ := config.GetPriority(name, configmap.PriorityConfig)
	return value != ""
}
