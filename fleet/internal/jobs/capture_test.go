package jobs

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestFollowersGetTheLineEndsOfTheResultWhereverAWriteEnds(t *testing.T) {
	const text = "a\r\nb\r\r\nc\rd\n\r\n\ne\r"
	for first := range len(text) {
		for second := first; second < len(text); second++ {
			var got strings.Builder
			stream := lineEnds{to: &got}
			for _, part := range []string{text[:first], text[first:second], text[second:]} {
				_, err := stream.Write([]byte(part))
				testkit.Must(t, err)
			}
			testkit.Equal(t, got.String(), lineEnd.ReplaceAllString(text, "\n"))
		}
	}
}
