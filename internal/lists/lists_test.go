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

func TestOnlyAListsOwnItemsAreAmongIt(t *testing.T) {
	among := lists.Among([]string{"a", "b", "a"})
	for item, want := range map[string]bool{"a": true, "b": true, "c": false, "": false} {
		if among(item) != want {
			t.Errorf("%q is among them: %v", item, !want)
		}
	}
}

func TestOnlyTwoOrMoreNamesAreCounted(t *testing.T) {
	for names, want := range map[string]string{"": "", "a b": "a, b", "a b c": "a, b, c", "a b c d": "a, b and 2 more"} {
		if got := lists.Some(strings.Fields(names), 2); got != want {
			t.Errorf("%q gave %q, want %q", names, got, want)
		}
	}
}
