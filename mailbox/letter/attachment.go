package letter

import (
	"cmp"
	"fmt"
	"slices"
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
		h.KeepUntil = h.LastDayKept()
	}
}

// LastDayKept is the day until which the letter's attachments are kept, and a job's receipt.
func (h Header) LastDayKept() string { return h.Expires.UTC().Add(parcelLife).Format(time.DateOnly) }

// Parcels is the id under which the letter's attachments are stored.
func (h Header) Parcels() string { return cmp.Or(h.ParcelID, h.ID) }

// ParcelFolder is where the letter's attachments lie in the shared folder. A plain one is named by its hash.
func (h Header) ParcelFolder() string { return h.From + "/parcels/" + h.KeepUntil + "-" + h.Parcels() }

// PartSize is how much of an attachment one sealed file holds. Drive takes only about two new files a second.
const PartSize = 32 << 20

// Part is the stretch of an attachment that one file in the parcel folder holds.
type Part struct {
	Name         string
	Offset, Size int64
}

// Parts gives the files of a sealed attachment, in order. Even an empty one has one.
func (h Header) Parts(a Attachment) (parts []Part) {
	number := h.parcelNumber(a)
	for offset := int64(0); offset == 0 || offset < a.Size; offset += PartSize {
		parts = append(parts, Part{fmt.Sprintf("%d-%04d.age", number, len(parts)+1), offset, min(a.Size-offset, PartSize)})
	}
	return parts
}

// parcelNumber is the place of the first attachment with that content, which is stored once.
func (h Header) parcelNumber(a Attachment) int {
	return 1 + slices.IndexFunc(h.Attachments, func(other Attachment) bool { return other.SHA256 == a.SHA256 })
}

const attachmentsTitle = "Attachments, kept until "

// AttachmentsSection ends a body, so that a reader without Fleetpost can find the attachments too.
func AttachmentsSection(h Header, sealed bool) string {
	if len(h.Attachments) == 0 {
		return ""
	}
	var list strings.Builder
	for _, a := range h.Attachments {
		kind, files := "", a.SHA256
		if a.Folder {
			kind = "a folder, as tar, "
		}
		if sealed {
			files = fmt.Sprintf("%d-*.age", h.parcelNumber(a))
		}
		fmt.Fprintf(&list, "- %s (%s%d bytes): %s/%s\n", a.Name, kind, a.Size, h.ParcelFolder(), files)
	}
	return section(attachmentsTitle+h.KeepUntil, list.String())
}
