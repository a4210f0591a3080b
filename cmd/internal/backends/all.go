//go:build !commonbackends

package backends

import _ "github.com/rclone/rclone/backend/all"
