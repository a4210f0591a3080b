// Package duration reads lengths of time as people type them.
package duration

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day ignores daylight saving time, and Max is the longest duration.
const (
	Day = 24 * time.Hour
	Max = 36525 * Day
)

// Forms describes the grammar, for hints.
const Forms = "a duration (90s, 30m, 12h, 3d, 2w, 1h30m)"

var (
	term = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(\pL+),? ?`)
	// 1.000 is a thousand in much of the world, and +3d reads as the future even after --since.
	misleading      = regexp.MustCompile(`\.\d{3}|\+`)
	minutesOrMonths = regexp.MustCompile(`^\D*[\d.]+ ?M(?:$|[^A-Za-z])`)
)

// The reasons for a refusal. Each reads as the end of a sentence about the text.
var (
	ErrUnclear = errors.New("is ambiguous or not understood")
	ErrTooLong = errors.New("is more than 100 years away")
	ErrZero    = errors.New("is zero")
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
		if m == nil || unit(m[2]) == 0 {
			return 0, ErrUnclear
		}
		count, err := strconv.ParseFloat(m[1], 64)
		total += count * float64(unit(m[2]))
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

func unit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return Day
	case "w", "week", "weeks":
		return 7 * Day
	}
	return 0
}

// Tidy normalises space and case. It keeps a lone capital M, which could mean minutes or months, so that it is refused.
func Tidy(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if minutesOrMonths.MatchString(text) {
		return text
	}
	return strings.ToLower(text)
}
