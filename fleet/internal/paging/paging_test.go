package paging

import (
	"math"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestPagesFromEitherEnd(t *testing.T) {
	for name, c := range map[string]struct {
		page           Page
		oldest, newest []int
		next           int
	}{
		"everything":          {Page{}, []int{1, 2, 3, 4, 5}, []int{1, 2, 3, 4, 5}, 0},
		"the first page":      {Page{Limit: 2}, []int{1, 2}, []int{4, 5}, 2},
		"the second page":     {Page{Offset: 2, Limit: 2}, []int{3, 4}, []int{2, 3}, 4},
		"a full last page":    {Page{Offset: 3, Limit: 2}, []int{4, 5}, []int{1, 2}, 0},
		"a short last page":   {Page{Offset: 4, Limit: 2}, []int{5}, []int{1}, 0},
		"past the end":        {Page{Offset: 9, Limit: 2}, []int{}, []int{}, 0},
		"the largest numbers": {Page{Offset: math.MaxInt, Limit: math.MaxInt}, []int{}, []int{}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			items := []int{1, 2, 3, 4, 5}
			var forward, backward More
			testkit.DeepEqual(t, Cut(items, c.page, &forward), c.oldest)
			testkit.DeepEqual(t, CutNewest(items, c.page, &backward), c.newest)
			testkit.Equal(t, forward.NextOffset, c.next)
			testkit.Equal(t, backward.NextOffset, c.next)
			testkit.DeepEqual(t, items, []int{1, 2, 3, 4, 5})
		})
	}
}

// JSON would show nil as null, where readers expect a list.
func TestNoItemsGiveAnEmptyList(t *testing.T) {
	testkit.DeepEqual(t, Cut([]int(nil), Page{}, &More{}), []int{})
	testkit.DeepEqual(t, CutNewest([]int(nil), Page{}, &More{}), []int{})
}

func TestAShortListKeepsTheOffsetOfALongerOne(t *testing.T) {
	var shared More
	Cut([]int{1, 2, 3}, Page{Limit: 2}, &shared)
	Cut([]int{1}, Page{Limit: 2}, &shared)
	testkit.Equal(t, shared.NextOffset, 2)
}

func TestTextIsCutBetweenCharacters(t *testing.T) {
	var more More
	part, total := CutText("añ日本語", Page{Offset: 1, Limit: 2}, &more)
	testkit.Equal(t, part, "ñ日")
	testkit.Equal(t, total, 5)
	testkit.Equal(t, more.NextOffset, 3)
}

func TestNegativePagesAreRefused(t *testing.T) {
	testkit.Must(t, Page{}.Check())
	for _, page := range []Page{{Offset: -1}, {Limit: -1}} {
		if err := page.Check(); !fault.Is(err, fault.BadInput) {
			t.Errorf("%+v gave %v", page, err)
		}
	}
}
