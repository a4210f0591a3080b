package letter_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestPartsCoverAnAttachmentInOrder(t *testing.T) {
	const full = 32 << 20
	for size, want := range map[int64][]letter.Part{
		0:        {{Name: "1-0001.age"}},
		full:     {{Name: "1-0001.age", Size: full}},
		full + 1: {{Name: "1-0001.age", Size: full}, {Name: "1-0002.age", Offset: full, Size: 1}},
		2 * full: {{Name: "1-0001.age", Size: full}, {Name: "1-0002.age", Offset: full, Size: full}},
	} {
		a := letter.Attachment{Size: size}
		testkit.DeepEqual(t, letter.Header{Attachments: []letter.Attachment{a}}.Parts(a), want)
	}
}

func TestAttachmentsOfEqualContentShareTheirParts(t *testing.T) {
	h := letter.Header{Attachments: []letter.Attachment{{Name: "a", SHA256: "1"}, {Name: "copy", SHA256: "1"}, {Name: "b", SHA256: "2"}}}
	for i, want := range []string{"1-0001.age", "1-0001.age", "3-0001.age"} {
		testkit.Equal(t, h.Parts(h.Attachments[i])[0].Name, want)
	}
}
