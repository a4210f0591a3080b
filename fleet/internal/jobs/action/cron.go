package action

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small containers have no zones for CRON_TZ.

	cron "github.com/netresearch/go-cron"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// crontab makes the library read five fields as crontab does: a day of the month and a weekday mean either.
const crontab = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.StepWildcard | cron.StrictDays

// everyHour has a bit for each hour of the day.
const everyHour = 1<<24 - 1

var (
	// These are the library's words about its own options, and about Go.
	needsOption = lazyregexp.New(`requires? .*option`)
	notANumber  = lazyregexp.New(`^failed to parse int from ("[^"]*").*`)
)

// schedule is when an action runs by itself.
type schedule struct {
	text  string
	times cron.Schedule
	// byInterval is set if its minutes are * or */N.
	byInterval bool
}

func parseSchedule(text string) (*schedule, error) {
	fields := strings.Fields(text)
	text = strings.Join(fields, " ")
	times, err := cron.MustNewParser(crontab).Parse(text)
	if err == nil && times.Next(time.Now()).IsZero() {
		err = errors.New("that time never comes")
	}
	if err != nil {
		return nil, fmt.Errorf("schedule %.60q: %s", text, explainCron(err.Error()))
	}
	return &schedule{text, times, len(fields) >= 5 && strings.HasPrefix(fields[len(fields)-5], "*")}, nil
}

func explainCron(problem string) string {
	switch {
	case strings.Contains(problem, "timezone") || strings.Contains(problem, "time zone"):
		problem, _, _ = strings.Cut(problem, ": ")
		return problem + `; name a zone before the five fields, like "CRON_TZ=Europe/Berlin 30 2 * * *"`
	case strings.Contains(problem, "duration"):
		return `an interval is in hours, minutes and seconds, like "@every 36h" or "@every 1h30m"`
	case needsOption.MatchString(problem):
		problem = "L, W, H and # are not supported"
	case strings.Contains(problem, " fields, found "):
		problem, _, _ = strings.Cut(problem, ": ")
	}
	return notANumber.ReplaceAllString(problem, "$1 is not a number or a name that this field takes") +
		`; write minute, hour, day, month and weekday, like "30 2 * * mon-fri", or "@daily"`
}

// next gives the first run after that time. The library moves a run in the hour that the clocks skip to the next
// hour, but gives one in the hour that they repeat twice.
func (s *schedule) next(after time.Time) time.Time {
	at := s.times.Next(after)
	for s.isRepeat(at) {
		at = s.times.Next(at)
	}
	return at
}

// isRepeat reports whether the clocks showed that time already before they went back. What runs every hour or every few minutes just goes on.
func (s *schedule) isRepeat(at time.Time) bool {
	byClock, ok := s.times.(*cron.SpecSchedule)
	if !ok || at.IsZero() || s.byInterval || byClock.Hour&everyHour == everyHour {
		return false
	}
	if byClock.Location != time.Local {
		at = at.In(byClock.Location)
	}
	changed, _ := at.ZoneBounds()
	_, before := changed.Add(-time.Second).Zone()
	_, now := at.Zone()
	back := time.Duration(before-now) * time.Second
	return !changed.IsZero() && at.Sub(changed) < back
}
