package lists_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/lists"
)

func TestGroupsKeepTheOrderOfTheirFirstItems(t *testing.T) {
	groups := lists.GroupBy([]string{"bb", "a", "cc", "d"}, func(word string) int { return len(word) })
	if got := fmt.Sprint(groups); got != "[[bb cc] [a d]]" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTwoOrMoreNamesAreCounted(t *testing.T) {
	for names, want := range map[string]string{"": "", "a b": "a, b", "a b c": "a, b, c", "a b c d": "a, b and 2 more"} {
		if got := lists.Some(strings.Fields(names), 2); got != want {
			t.Errorf("%q gave %q, want %q", names, got, want)
		}
	}
}
