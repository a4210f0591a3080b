// Command fleetpost-mcp offers a machine's mailbox to agents over the Model Context Protocol.
package main

import (
	"os"

	"github.com/fleetpost/fleetpost/cmd/fleetpost-mcp/internal/server"
	_ "github.com/fleetpost/fleetpost/cmd/internal/backends"
)

func main() {
	os.Exit(server.Run(os.Args[1:]))
}
