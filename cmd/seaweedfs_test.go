package cmd_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestDeployByMailOnSeaweedFS(t *testing.T) {
	t.Parallel()
	deployByMail(t, newSite(t, loopback.SeaweedFS(t)))
}
