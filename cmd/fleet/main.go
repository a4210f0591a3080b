// Command fleet is a mailbox for machines, on any rclone remote.
package main

import (
	"os"

	"github.com/fleetpost/fleetpost/cmd/fleet/internal/cli"
	_ "github.com/fleetpost/fleetpost/cmd/internal/backends"
)

func main() {
	os.Exit(cli.Run(os.Args[1:]))
}
