package action

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// crontab makes the library read five fields as crontab does: a day of the month and a weekday mean either.
const crontab = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.StepWildcard | cron.StrictDays

// schedule is when an action runs by itself.
type schedule struct {
	text  string
	times cron.Schedule
}

func parseSchedule(text string) (*schedule, error) {
	text = strings.Join(strings.Fields(text), " ")
	times, err := cron.NewParser(crontab).Parse(text)
	if err == nil && times.Next(time.Now()).IsZero() {
		err = errors.New("that time never comes")
	}
	if err != nil {
		return nil, fmt.Errorf(`schedule %.60q: %w; write minute, hour, day, month and weekday, like "30 2 * * mon-fri", or "@daily"`, text, err)
	}
	return &schedule{text, times}, nil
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

// isRepeat reports whether the clocks showed that time already before they went back. What runs every hour just goes on.
func (s *schedule) isRepeat(at time.Time) bool {
	byClock, ok := s.times.(*cron.SpecSchedule)
	if !ok || at.IsZero() {
		return false
	}
	if byClock.Location != time.Local {
		at = at.In(byClock.Location)
	}
	changed, _ := at.ZoneBounds()
	_, before := changed.Add(-time.Second).Zone()
	_, now := at.Zone()
	back := time.Duration(before-now) * time.Second
	return !changed.IsZero() && at.Sub(changed) < back && !s.times.Next(at.Add(back-time.Second)).Equal(at.Add(back))
}
