package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"syscall"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/fspath"
	"github.com/rclone/rclone/lib/pacer"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// ErrNotFound means that the remote answered, and has no such file.
var ErrNotFound = errors.New("no such file on the remote")

const keptForNextCycle = "Queued mail is kept, and the next cycle tries again."

// explain gives a backend's error its code and its fix, and marks it if it is an outage.
// It also begins the pause that a refused login or throttling calls for.
func (r *Remote) explain(err error) error {
	if marked, ok := errors.AsType[outage](err); ok {
		return marked // Without the words that a backend has put round it.
	}
	if _, described := errors.AsType[*fault.Error](err); described || errors.Is(err, context.Canceled) {
		return err
	}
	switch classify(err) {
	case loginRefused:
		refusal := r.refusedLogin(err)
		r.pauses.refuseLogin(refusal)
		return outage{refusal}
	case throttled:
		asked, _ := pacer.IsRetryAfter(err)
		return r.pauses.throttle(asked)
	case storageFull:
		return outage{fault.New(fault.RemoteFull, "%s is full: %s", r, causeOf(err)).
			Fix("Free some space there, empty its trash or raise its quota. %s", keptForNextCycle)}
	case fileTooLarge:
		return fault.New(fault.TooLarge, "%s takes no file of this size: %s", r, causeOf(err)).
			Fix("Raise the server's limit on uploads, such as client_max_body_size in nginx (1 MB unless it is set) or LimitRequestBody in Apache, or send a smaller file.")
	case connectionFailed:
		return r.unreachable(err)
	}
	return fault.New(fault.Unreachable, "a request to %s failed: %s", r, causeOf(err)).Fix("%s %s", whatToCheck(err, runtime.GOOS), keptForNextCycle)
}

// explainConnecting is [Remote.explain] for a failure to connect, which is always an outage.
func (r *Remote) explainConnecting(err error) error {
	_, parseErr := fspath.Parse(r.path)
	_, described := errors.AsType[*fault.Error](err)
	switch {
	case parseErr != nil:
		return outage{fault.New(fault.BadSettings, "RCLONE_REMOTE is not an rclone remote: %w", parseErr).
			Fix("Write it as NAME:, NAME:folder/ or a local path.")}
	case !described && classify(err) == requestFailed:
		return r.unreachable(err)
	}
	return outage{r.explain(err)}
}

func (r *Remote) unreachable(err error) error {
	return outage{fault.New(fault.Unreachable, "could not reach %s: %s", r, causeOf(err)).Fix("%s %s", whatToCheck(err, runtime.GOOS), keptForNextCycle)}
}

var reconnectAdvice = lazyregexp.New(`rclone config reconnect ([\w. +@-]+)`)

func (r *Remote) refusedLogin(err error) *fault.Error {
	paused := fmt.Sprintf("The same login is tried again after %.0f minutes, or at once by `fleet doctor`.", loginPause.Minutes())
	if expiredToken.MatchString(err.Error()) {
		parsed, _ := fspath.Parse(r.path) // It led to a server.
		if advice := reconnectAdvice.FindStringSubmatch(err.Error()); advice != nil {
			parsed.Name = advice[1] // Under crypt, the login is another remote's.
		}
		return fault.New(fault.LoginExpired, "the login to %s has expired", r).
			Fix("Log in again with `fleet remote reconnect %s`. %s", parsed.Name, paused)
	}
	return fault.New(fault.LoginExpired, "%s refused the login, which is wrong or has expired: %s", r, causeOf(err)).
		Fix("Enter new credentials with `fleet remote`. %s", paused)
}

var errorPage = lazyregexp.New(`(?is)(<!doctype html|<html).*</html>\s*:? ?`)

// causeOf cuts an error down to a line, as it may hold a server's whole error page.
func causeOf(err error) string {
	return plaintext.Cut(plaintext.Line(errorPage.ReplaceAllString(err.Error(), "")), 400)
}

func whatToCheck(err error, system string) string {
	status, reason := answerIn(err)
	switch {
	case errors.Is(err, os.ErrPermission):
		return "Let this user read and write the whole shared folder."
	case errors.Is(err, syscall.ENOTDIR):
		return "Remove the file that stands where a folder belongs."
	case reason == "NoSuchBucket":
		return "Create the bucket, or correct its name."
	case reason == "RequestTimeTooSkewed":
		return "Correct this machine's clock."
	case status == http.StatusForbidden:
		return "Check what this login may read and write, and whether the service has blocked the file."
	case system == "darwin" && errors.Is(err, syscall.EHOSTUNREACH):
		return "If the server is on your own network, allow fleet under System Settings > Privacy & Security > Local Network: a timer needs that, though Terminal does not."
	}
	return "Check the network and the remote."
}

func notFound(err error) error {
	if errors.Is(err, fs.ErrorObjectNotFound) || errors.Is(err, fs.ErrorDirNotFound) || errors.Is(err, fs.ErrorIsDir) {
		return ErrNotFound
	}
	return err
}

// outage marks a failure of the remote as a whole.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// IsOutage reports whether a call failed because the remote as a whole cannot be used now: it is
// silent, cut off, full or throttling, or it refused the login. Any other failure concerns only
// the file or folder that the call was about. Of joined errors, one outage is enough.
func IsOutage(err error) bool {
	_, marked := errors.AsType[outage](err)
	return marked || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
