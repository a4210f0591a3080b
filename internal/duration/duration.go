// Package duration reads and writes lengths of time as people do.
package duration

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// Day ignores daylight saving time, and Max is the longest duration.
const (
	Day = 24 * time.Hour
	Max = 36525 * Day
)

// Forms describes the grammar, for hints.
const Forms = "a duration (90s, 30m, 12h, 3d, 2w, 1h30m)"

var (
	term = lazyregexp.New(`^(\d+\.?\d*|\.\d+) ?(\pL+),? ?`)
	// 1.000 is a thousand in much of the world, and +3d reads as the future even after --since.
	misleading      = lazyregexp.New(`\.\d{3}|\+`)
	minutesOrMonths = lazyregexp.New(`^\D*[\d.]+ ?M(?:$|[^A-Za-z])`)
)

var units = map[string]time.Duration{
	"ns": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond,
	"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": Day, "day": Day, "days": Day,
	"w": 7 * Day, "week": 7 * Day, "weeks": 7 * Day,
}

// The reasons for a refusal. Each reads as the end of a sentence about the text.
var (
	ErrUnclear = errors.New("is ambiguous or not understood")
	ErrTooLong = errors.New("is more than 100 years away")
	ErrZero    = errors.New("must be longer than zero")
)

// Parse reads a length of time, such as 90s, 1h30m or "3 days". That includes Go's spellings, apart from negative ones.
func Parse(text string) (time.Duration, error) {
	text = strings.TrimPrefix(Tidy(text), "+")
	if text == "0" {
		return 0, nil
	}
	var total float64
	for more := true; more; more = text != "" {
		m := term.FindStringSubmatch(text)
		if m == nil || units[m[2]] == 0 {
			return 0, ErrUnclear
		}
		count, err := strconv.ParseFloat(m[1], 64)
		total += count * float64(units[m[2]])
		if err != nil || total > float64(Max) {
			return 0, ErrTooLong
		}
		text = text[len(m[0]):]
	}
	return time.Duration(math.Round(total)), nil
}

// ParseStrict is [Parse], but refuses zero and spellings that two people would read differently.
func ParseStrict(text string) (time.Duration, error) {
	length, err := Parse(text)
	switch {
	case misleading.MatchString(text):
		return 0, ErrUnclear
	case err == nil && length == 0:
		return 0, ErrZero
	}
	return length, err
}

// Tidy normalises space and case. It keeps a lone capital M, which could mean minutes or months, so that it is refused.
func Tidy(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if minutesOrMonths.MatchString(text) {
		return text
	}
	return strings.ToLower(text)
}

// Roughly formats a length of time for people.
func Roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", int(d.Seconds()))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", int(d.Hours()))
	}
	return fmt.Sprintf("%d days", int(d.Hours()/24))
}
