package remote

import (
	"errors"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"syscall"

	"github.com/pkg/sftp"
	b2 "github.com/rclone/rclone/backend/b2/api"
	box "github.com/rclone/rclone/backend/box/api"
	onedrive "github.com/rclone/rclone/backend/onedrive/api"
	webdav "github.com/rclone/rclone/backend/webdav/api"
	"github.com/rclone/rclone/fs/fserrors"
	"github.com/rclone/rclone/lib/pacer"
	"google.golang.org/api/googleapi"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// kind is what a backend's error means.
type kind int

const (
	// requestFailed concerns one file. An error that nothing here knows counts as one, so that
	// no single file can hold up the others.
	requestFailed kind = iota
	fileTooLarge
	connectionFailed
	loginRefused
	throttled
	storageFull
)

var (
	httpStatuses = map[int]kind{
		http.StatusUnauthorized:          loginRefused,
		http.StatusRequestEntityTooLarge: fileTooLarge,
		http.StatusTooManyRequests:       throttled,
		http.StatusInsufficientStorage:   storageFull,
	}
	ftpReplies = map[int]kind{
		421: connectionFailed, 425: connectionFailed, 426: connectionFailed,
		430: loginRefused, 530: loginRefused,
		452: storageFull, 552: storageFull,
	}
	// reasons are the services' own error codes, for what they all send as 400, 403 or 503.
	reasons = map[string]kind{
		// S3
		"InvalidAccessKeyId": loginRefused, "SignatureDoesNotMatch": loginRefused, "ExpiredToken": loginRefused, "InvalidToken": loginRefused,
		"SlowDown": throttled, "QuotaExceeded": storageFull, "EntityTooLarge": fileTooLarge, "RequestTimeTooSkewed": connectionFailed,
		// Drive
		"rateLimitExceeded": throttled, "userRateLimitExceeded": throttled, "dailyLimitExceeded": throttled,
		"storageQuotaExceeded": storageFull, "quotaExceeded": storageFull, "teamDriveFileLimitExceeded": storageFull,
		// B2
		"transaction_cap_exceeded": throttled, "download_cap_exceeded": throttled, "storage_cap_exceeded": storageFull, "cap_exceeded": storageFull,
		// Box
		"storage_limit_exceeded": storageFull, "file_size_limit_exceeded": fileTooLarge,
		// OneDrive
		"InvalidAuthenticationToken": loginRefused, "unauthenticated": loginRefused, "activityLimitReached": throttled, "quotaLimitReached": storageFull,
	}
)

// OAuth, SSH and Dropbox give only words, and so does vsftpd for a full disk.
var (
	expiredToken = lazyregexp.New(`rclone config reconnect|invalid_grant|expired_access_token|invalid_access_token`)
	badLogin     = lazyregexp.New(`ssh: unable to authenticate|Too many authentication failures|401 Unauthorized|ExpiredToken|InvalidAccessKeyId|SignatureDoesNotMatch`)
	tooOften     = lazyregexp.New(`too_many_requests|too_many_write_operations`)
	noSpace      = lazyregexp.New(`insufficient_space|Failure writing to local file`)
	// The FTP library drops the code of a reply to USER. Its own errors begin in lower case, and a server's words do not.
	ftpUserRefused = lazyregexp.New(`failed to make FTP connection to "[^"]*": [A-Z]`)
	// Some FTP servers say this with the code for a wrong password.
	tooManyClients = lazyregexp.New(`(?i)(maximum|too many).* (clients|connections|users)`)
	statusInText   = lazyregexp.New(`(?:HTTP error|Error|RESPONSE) ([45]\d\d)\b`)
)

func classify(err error) kind {
	if _, asked := pacer.IsRetryAfter(err); asked {
		return throttled
	}
	if status, reason := answerIn(err); status != 0 || reason != "" {
		if known, ok := reasons[reason]; ok {
			return known
		}
		return httpStatuses[status]
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok && !noSpace.MatchString(reply.Msg) {
		if tooManyClients.MatchString(reply.Msg) {
			return connectionFailed
		}
		return ftpReplies[reply.Code]
	}
	switch {
	case fserrors.IsErrNoSpace(err), errors.Is(err, syscall.EDQUOT):
		return storageFull
	case errors.Is(err, syscall.EFBIG):
		return fileTooLarge
	case errors.Is(err, os.ErrPermission) && !lostConnection(err):
		return requestFailed // Its words hold a file's name, which could be anything.
	}
	return classifyWords(err)
}

func classifyWords(err error) kind {
	text := err.Error()
	switch {
	case expiredToken.MatchString(text), badLogin.MatchString(text):
		return loginRefused
	case tooOften.MatchString(text):
		return throttled
	case noSpace.MatchString(text):
		return storageFull
	case lostConnection(err):
		return connectionFailed
	case ftpUserRefused.MatchString(text) && !tooManyClients.MatchString(text):
		return loginRefused
	}
	if match := statusInText.FindStringSubmatch(text); match != nil {
		status, _ := strconv.Atoi(match[1]) // It is three digits.
		return httpStatuses[status]
	}
	return requestFailed
}

// awsResponse and awsRefusal are what the AWS SDK's errors have in common.
type (
	awsResponse interface {
		error
		HTTPStatusCode() int
	}
	awsRefusal interface {
		error
		ErrorCode() string
	}
)

// answerIn gives the HTTP status and the service's own error code, as far as err has them.
func answerIn(err error) (status int, reason string) {
	if answer, ok := errors.AsType[*webdav.Error](err); ok {
		return answer.StatusCode, ""
	}
	if answer, ok := errors.AsType[*b2.Error](err); ok {
		return answer.Status, answer.Code
	}
	if answer, ok := errors.AsType[*box.Error](err); ok {
		return answer.Status, answer.Code
	}
	if answer, ok := errors.AsType[*onedrive.Error](err); ok {
		return 0, answer.ErrorInfo.Code
	}
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		if len(answer.Errors) > 0 {
			reason = answer.Errors[0].Reason
		}
		return answer.Code, reason
	}
	// The SDK also wraps a lost connection, with a status of 0 or 200.
	if answer, ok := errors.AsType[awsResponse](err); ok && answer.HTTPStatusCode() >= http.StatusMultipleChoices {
		status = answer.HTTPStatusCode()
	}
	if answer, ok := errors.AsType[awsRefusal](err); ok {
		reason = answer.ErrorCode()
	}
	return status, reason
}

func lostConnection(err error) bool {
	_, onSocket := errors.AsType[*net.OpError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	return onSocket || unanswered || errors.Is(err, sftp.ErrSSHFxConnectionLost) || fserrors.ShouldRetry(err)
}
