package server

import (
	"context"
	"fmt"
	"os"

	"github.com/fleetpost/fleetpost/fleet"
)

// addSelfDevTools reads the settings once, so that what guards a task cannot change under it.
func (s *server) addSelfDevTools(ctx context.Context) error {
	dev, err := fleet.OpenSelfDev(s.source)
	if err != nil {
		return err
	}
	for _, notice := range dev.Settings().Notices {
		fmt.Fprintln(os.Stderr, "fleetpost-mcp:", notice)
	}
	// The server still starts, because a client shows a tool's error but hides a server's.
	if _, err := dev.Repository(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "fleetpost-mcp:", err)
	}
	s.selfDev, err = dev.Session("mcp")
	if err != nil {
		return err
	}
	s.selfDev.Gateway().Offer(s.mcp, s.limiter)
	return nil
}

// closeSelfDev removes the workspace of a client that has left.
func (s *server) closeSelfDev() {
	if s.selfDev == nil {
		return
	}
	if err := s.selfDev.Close(); err != nil {
		fmt.Fprintln(os.Stderr, "fleetpost-mcp:", err)
	}
}
