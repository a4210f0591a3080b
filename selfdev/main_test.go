package selfdev_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Shortlist(
		"TestReading",
		"TestWritingAndTheDiff",
		"TestATaskHasOnlyItsPermissions",
		"TestSubmitPushesOneTestedBranch",
	)
	m.Run()
}
