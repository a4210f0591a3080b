// Package finding is the result of one of the doctor's checks.
package finding

import (
	"cmp"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Verdict is how one check came out.
type Verdict string

// Only a failure stops mail, or all of a role's work.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Failed  Verdict = "failed"
)

// Finding is the outcome of one check. Any but [OK] has a fix.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	Fix     string  `json:"fix,omitempty"`
	// SuggestedFile is the whole text of a file that the fix says to save.
	SuggestedFile string `json:"suggested_file,omitempty"`
}

// Pass says what is in order.
func Pass(check, message string) Finding {
	return Finding{Check: check, Verdict: OK, Message: message}
}

// Warn reports a problem that stops nothing, or a check that could not be made.
func Warn(check, message, fix string) Finding {
	return Finding{Check: check, Verdict: Warning, Message: message, Fix: fix}
}

// Fail reports err. One with no hint of its own has come from the file system.
func Fail(check string, err error) Finding {
	failure := fault.From(err)
	fix := cmp.Or(failure.Hint, "Check that path's permissions and the free space, then run `fleet doctor` again.")
	return Finding{Check: check, Verdict: Failed, Message: failure.Message, Fix: fix}
}
