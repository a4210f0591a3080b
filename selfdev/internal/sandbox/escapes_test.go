package sandbox

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestEscapesAreDroppedHoweverTheyAreSplit(t *testing.T) {
	for printed, want := range map[string]string{
		"\x1b[1;31mFAIL\x1b[0m é [x]\n":                         "FAIL é [x]\n",
		"\x1b[?25l\x1b[2K\x1b(Bdone\x1b7":                       "done",
		"\x1b]8;;file:///a.py\x1b\\a.py\x1b]8;;\x07:3":          "a.py:3",
		"\x1b]0;a title that never ends\nFAIL\x1b[\nstill here": "\nFAIL\nstill here",
	} {
		var got strings.Builder
		_, err := io.Copy(&withoutEscapes{to: &got}, iotest.OneByteReader(strings.NewReader(printed)))
		testkit.Must(t, err)
		testkit.Equal(t, got.String(), want)
	}
}
