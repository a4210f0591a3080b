//go:build unix

package sim

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// checkSealedReceipt is for a file in a machine's receipts, or half of one. It is sealed whatever SEAL says.
func (s *secrecy) checkSealedReceipt(p *process, name string, data []byte) {
	s.w.reached[sealedReceipt]++
	if base := path.Base(name); !mailbox.IsReceiptName(base) && !strings.HasPrefix(base, ".keep-") {
		s.w.violated("%s wrote %s, whose name says more than a date and a digest", p.name, name)
	}
	if !bytes.HasPrefix(data, []byte("age-encryption.org/")) || privateWords.Match(data) || bytes.Contains(data, []byte("job_sha256")) {
		s.w.violated("%s wrote %s plain", p.name, name)
	}
}

// notePlainParcel finds the task of a parcel that goes ahead of its letters.
func (s *secrecy) notePlainParcel(m *machine, name string) {
	for _, l := range m.outbox() {
		if l.Kind == letter.Job && !l.isPromised() && len(l.Attachments) > 0 && strings.Contains(name, l.Parcels()) {
			s.plainFiles[s.w.tasks.named(l.Topic)] = true
		}
	}
}

// plainJobs gives the jobs that went plain, wholly or in half. Their senders were told.
func (s *secrecy) plainJobs() (jobs []signedLetter) {
	for d := range s.wentPlain {
		if l := s.letters[d.id]; l.Kind == letter.Job {
			jobs = append(jobs, l)
		}
	}
	return jobs
}

// sharesWithPlain reports whether another job of the same group, or another try, has shown the same arguments or files.
func (s *secrecy) sharesWithPlain(l signedLetter) bool {
	if l.Kind != letter.Job {
		return false
	}
	t := s.w.tasks.named(l.Topic)
	return t.shape != toOne && (s.plainFiles[t] || s.hasPlainCancel(t) || slices.ContainsFunc(s.plainJobs(), func(other signedLetter) bool { return s.w.tasks.named(other.Topic) == t }))
}

// hasPlainCancel reports whether a job that was to go plain, as its sender was told, was cancelled before it did. That cancel quotes its topic.
func (s *secrecy) hasPlainCancel(t *task) bool {
	for d := range s.wentPlain {
		if l := s.letters[d.id]; l.Kind == letter.Cancel && s.w.tasks.named(l.Topic) == t && !s.promised[delivery{l.InReplyTo, d.to}] {
			return true
		}
	}
	return false
}

// receiptSecrets gives the keys with which a job opens receipts, but for those that a plain job holds too.
func (s *secrecy) receiptSecrets(l signedLetter) []string {
	if l.Job == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.Job.AfterKeys), func(key string) bool {
		return slices.ContainsFunc(s.plainJobs(), func(other signedLetter) bool { return slices.Contains(other.Job.AfterKeys, key) })
	})
}
