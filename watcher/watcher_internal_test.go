package watcher

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
)

func TestWindowsIsSaidToBeUnsupported(t *testing.T) {
	if err := supported("windows"); !fault.Is(err, unsupported) || !strings.Contains(fault.From(err).Hint, "Mail works") {
		t.Errorf("windows: %v", err)
	}
	if err := supported("darwin"); err != nil {
		t.Errorf("darwin: %v", err)
	}
}
