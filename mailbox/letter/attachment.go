package letter

import (
	"fmt"
	"strings"
	"time"
)

// Attachment names a parcel that lies in the sender's folder.
type Attachment struct {
	Name   string `yaml:"name" json:"name"`
	Size   int64  `yaml:"size" json:"size"`
	SHA256 string `yaml:"sha256" json:"sha256"`
	// Folder means that the parcel is a tar archive of one.
	Folder     bool `yaml:"folder,omitempty" json:"folder,omitempty"`
	Executable bool `yaml:"executable,omitempty" json:"executable,omitempty"`
}

// parcelLife is how long attachments outlast their letter.
const parcelLife = 30 * 24 * time.Hour

// Attach gives the letter its attachments and the day until which they are kept.
func (h *Header) Attach(attachments []Attachment) {
	h.Attachments = attachments
	if len(attachments) > 0 {
		h.KeepUntil = h.Expires.UTC().Add(parcelLife).Format(time.DateOnly)
	}
}

// ParcelFolder is where the letter's attachments lie in the shared folder, each named by its hash.
func (h Header) ParcelFolder() string { return h.From + "/parcels/" + h.KeepUntil + "-" + h.ID }

// AttachmentsSection ends a body, so that a reader without Fleetpost can find the attachments too.
func AttachmentsSection(h Header) string {
	if len(h.Attachments) == 0 {
		return ""
	}
	var list strings.Builder
	for _, a := range h.Attachments {
		kind := ""
		if a.Folder {
			kind = "a folder, as tar, "
		}
		fmt.Fprintf(&list, "- %s (%s%d bytes): %s/%s\n", a.Name, kind, a.Size, h.ParcelFolder(), a.SHA256)
	}
	return section("Attachments, kept until "+h.KeepUntil, list.String())
}
