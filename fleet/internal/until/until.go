// Package until reads the dates, times and durations that people type, and
// refuses a spelling that two people would read differently.
package until

import (
	"errors"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	momentForms = "a date (YYYY-MM-DD), a time (YYYY-MM-DD 17:00, local unless UTC or an offset follows), " + duration.Forms
	untilForms  = momentForms + ", today or tomorrow"
	sinceForms  = momentForms + ", today or yesterday"
)

var (
	errNoSuch = errors.New("is not on the calendar or the clock")
	errPast   = errors.New("is in the past")
	errFuture = errors.New("is in the future")
)

// direction is the side of now on which a moment must lie.
type direction int

const (
	ahead direction = 1
	back  direction = -1
)

// Parse reads a moment after now. A day lasts through its last second in now's zone.
func Parse(text string, now time.Time) (time.Time, error) {
	moment, err := ahead.read(strings.TrimPrefix(duration.Tidy(text), "in "), now)
	if err == nil && !moment.After(now) {
		err = errPast
	}
	if err != nil {
		return time.Time{}, refuse(text, err, untilForms)
	}
	return moment, nil
}

// LengthOf gives the duration that [Parse] would read, or zero for a date or a time.
func LengthOf(text string) time.Duration {
	length, err := duration.ParseStrict(strings.TrimPrefix(duration.Tidy(text), "in "))
	if err != nil {
		return 0
	}
	return length
}

// RoundUp gives an expiry as it is published: in UTC and whole seconds, and no earlier than was asked.
func RoundUp(expiry time.Time) time.Time {
	return expiry.UTC().Add(time.Second - 1).Truncate(time.Second)
}

// ParseSince reads a moment up to now. A day counts from its start, and a duration is that long ago.
func ParseSince(text string, now time.Time) (time.Time, error) {
	moment, err := back.read(strings.TrimSuffix(duration.Tidy(text), " ago"), now)
	if err == nil && moment.After(now) {
		err = errFuture
	}
	if err != nil {
		return time.Time{}, refuse(text, err, sinceForms)
	}
	return moment, nil
}

// ParseAnySince is [ParseSince] for a filter that may be left out. The empty text gives the zero time.
func ParseAnySince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	return ParseSince(text, now)
}

// ParseDuration is [duration.ParseStrict], with the accepted forms as the hint of its error.
func ParseDuration(text string) (time.Duration, error) {
	length, err := duration.ParseStrict(text)
	if err != nil {
		return 0, refuse(text, err, duration.Forms)
	}
	return length, nil
}

func (d direction) read(text string, now time.Time) (time.Time, error) {
	switch text {
	case "yesterday":
		return d.edgeOfDay(now, -1, now.Location()), nil
	case "today":
		return d.edgeOfDay(now, 0, now.Location()), nil
	case "tomorrow":
		return d.edgeOfDay(now, 1, now.Location()), nil
	}
	if m := timestamp.FindStringSubmatch(text); m != nil {
		moment, err := d.readTimestamp(m[1], m[2], m[3], now.Location())
		if err == nil && moment.Sub(now).Abs() > duration.Max {
			err = duration.ErrTooLong
		}
		return moment, err
	}
	length, err := duration.ParseStrict(text)
	return now.Add(time.Duration(d) * length), err
}

func refuse(text string, reason error, forms string) error {
	return fault.New(fault.BadInput, "%q %w", plaintext.Cut(text, 60), reason).Fix("Give %s.", forms)
}

var timestamp = lazyregexp.New(`^(\d{4}-\d\d-\d\d)(?:[t ](\d?\d:\d\d(?::\d\d(?:\.\d+)?)?))?(?: ?(z|utc|[+-]\d\d:?\d\d))?$`)

func (d direction) readTimestamp(date, clock, offset string, zone *time.Location) (time.Time, error) {
	switch offset {
	case "":
	case "z", "utc":
		zone = time.UTC
	default:
		if clock == "" { // "2027-01-31-17:00" is no offset.
			return time.Time{}, duration.ErrUnclear
		}
		parsed, err := time.ParseInLocation("-0700", strings.ReplaceAll(offset, ":", ""), time.UTC)
		if err != nil {
			return time.Time{}, errNoSuch
		}
		zone = parsed.Location()
	}
	if clock == "" {
		day, err := time.Parse(time.DateOnly, date)
		if err != nil {
			return time.Time{}, errNoSuch
		}
		return d.edgeOfDay(day, 0, zone), nil
	}
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	moment, err := time.ParseInLocation(time.DateTime, date+" "+clock, zone)
	if err != nil {
		return time.Time{}, errNoSuch
	}
	return moment, nil
}

// edgeOfDay gives the far edge, in zone, of the day that is so many days after date.
func (d direction) edgeOfDay(date time.Time, days int, zone *time.Location) time.Time {
	year, month, day := date.Date()
	if d == back {
		return time.Date(year, month, day+days, 0, 0, 0, 0, zone)
	}
	return time.Date(year, month, day+days, 23, 59, 59, 0, zone)
}
