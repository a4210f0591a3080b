package action

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

const scheduledSample = "version: 1\nactions:\n  backup:\n    command: [backup.sh]\n    schedule: "

func TestABadScheduleIsNamedWithItsFix(t *testing.T) {
	const fields = `like "30 2 * * mon-fri"`
	for written, wants := range map[string][]string{
		`* * * * *`:                        {"line 5", "put quotes round"},
		`*/5 * * * *`:                      {"line 5", "put quotes round"},
		`@daily`:                           {"line 5", "put quotes round"},
		`[0, 2]`:                           {"line 5", "a single value"},
		`"0 30 2 * * *"`:                   {"5 fields, found 6;", fields},
		`30 2 * * * backup.sh`:             {"5 fields, found 6;", fields},
		`daily`:                            {"5 fields, found 1;", fields},
		`" "`:                              {fields},
		`60 2 * * *`:                       {"above maximum (59)", fields},
		`0 24 * * *`:                       {"above maximum (23)", fields},
		`"*/0 * * * *"`:                    {"step", fields},
		`0 2 * * monday`:                   {`"monday" is not a number or a name`, fields},
		`0 2 30 feb *`:                     {"never occurs", fields},
		`0 2 * , *`:                        {"never", fields},
		`"@manual"`:                        {"never comes", fields},
		`"@reboot"`:                        {"@reboot", fields},
		`0 2 L * *`:                        {"not supported", fields},
		`H 2 * * *`:                        {"not supported", fields},
		`0 2 * * fri#3`:                    {"not supported", fields},
		`"@every 1d"`:                      {`like "@every 36h"`},
		`CRON_TZ=Europe/Berlim 30 2 * * *`: {`unknown time zone "Europe/Berlim"`, "like \"CRON_TZ=Europe/Berlin"},
		`CRON_TZ=../../etc 30 2 * * *`:     {"invalid timezone", "like \"CRON_TZ=Europe/Berlin"},
		`CRON_TZ=UTC`:                      {"missing fields", "like \"CRON_TZ=Europe/Berlin"},
	} {
		_, err := loadText(t, t.TempDir(), scheduledSample+written+"\n")
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "strconv") {
				t.Errorf("%s: got %v, want %q", written, err, want)
			}
		}
	}
}

func TestNotifyIsAListOrOneText(t *testing.T) {
	for _, written := range []string{"[laptop, desktop]", "laptop, desktop", "laptop desktop", "\n      - laptop\n      - desktop"} {
		got, err := loadText(t, t.TempDir(), scheduledSample+"30 2 * * *\n    notify: "+written+"\n")
		testkit.Must(t, err)
		testkit.DeepEqual(t, got[0].Notify, []string{"laptop", "desktop"})
	}
}

func TestTheTimesOfASchedule(t *testing.T) {
	const berlin, newYork, lordHowe, santiago = "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"
	for _, c := range []struct{ name, zone, schedule, after, want string }{
		{"a day or a weekday", "UTC", "0 0 13 * fri", "2026-01-08 12:00", "09 00:00 +0000, 13 00:00 +0000, 16 00:00 +0000"},
		{"7 is Sunday", "UTC", "0 0 * * 7", "2026-01-01 12:00", "04 00:00 +0000, 11 00:00 +0000"},
		{"a leap day", "UTC", "0 0 29 2 *", "2026-01-01 12:00", "29 00:00 +0000"},

		{"skipped", berlin, "30 2 * * *", "2026-03-28 12:00", "29 03:30 +0200, 30 02:30 +0200"},
		{"skipped", newYork, "0 2 * * *", "2026-03-07 12:00", "08 03:00 -0400, 09 02:00 -0400"},
		{"skipped by half an hour", lordHowe, "15 2 * * *", "2026-10-03 12:00", "04 02:45 +1100, 05 02:15 +1100"},
		{"midnight skipped", santiago, "@daily", "2026-09-05 12:00", "06 01:00 -0300, 07 00:00 -0300"},
		{"skipped onto another run", berlin, "30 2,3 * * *", "2026-03-28 12:00", "29 03:30 +0200, 30 02:30 +0200"},
		{"frequent over the gap", berlin, "*/30 * * * *", "2026-03-29 01:10", "29 01:30 +0100, 29 03:00 +0200, 29 03:30 +0200, 29 04:00 +0200"},

		{"repeated", berlin, "30 2 * * *", "2026-10-24 12:00", "25 02:30 +0200, 26 02:30 +0100"},
		{"repeated", newYork, "0 1 * * *", "2026-10-31 12:00", "01 01:00 -0400, 02 01:00 -0500"},
		{"repeated by half an hour", lordHowe, "45 1 * * *", "2026-04-04 12:00", "05 01:45 +1100, 06 01:45 +1030"},
		{"repeated before midnight", santiago, "30 23 * * *", "2026-04-04 12:00", "04 23:30 -0300, 05 23:30 -0400"},
		{"repeated, with a run an hour later", newYork, "30 1,2 * * *", "2026-10-31 12:00", "01 01:30 -0400, 01 02:30 -0500"},
		{"repeated, twice in that hour", berlin, "0,30 2 * * *", "2026-10-24 12:00", "25 02:00 +0200, 25 02:30 +0200, 26 02:00 +0100"},
		{"just after the repeat", berlin, "0 3 * * *", "2026-10-24 12:00", "25 03:00 +0100, 26 03:00 +0100"},
		{"hourly over the repeat", berlin, "@hourly", "2026-10-25 01:10", "25 02:00 +0200, 25 02:00 +0100, 25 03:00 +0100"},
		{"frequent over the repeat", berlin, "*/30 * * * *", "2026-10-25 01:40", "25 02:00 +0200, 25 02:30 +0200, 25 02:00 +0100, 25 02:30 +0100, 25 03:00 +0100"},
		{"frequent in that hour only", berlin, "*/30 2 * * *", "2026-10-25 01:40", "25 02:00 +0200, 25 02:30 +0200, 25 02:00 +0100, 25 02:30 +0100"},
	} {
		zone, err := time.LoadLocation(c.zone)
		testkit.Must(t, err)
		after, err := time.ParseInLocation("2006-01-02 15:04", c.after, zone)
		testkit.Must(t, err)
		// The zone is the machine's own, or else is named on a machine in another.
		for text, at := range map[string]time.Time{c.schedule: after, "CRON_TZ=" + c.zone + " " + c.schedule: after.In(time.FixedZone("", 5*3600))} {
			s, err := parseSchedule(text)
			testkit.Must(t, err)
			var got []string
			for range strings.Count(c.want, ",") + 1 {
				at = s.next(at)
				got = append(got, at.In(zone).Format("02 15:04 -0700"))
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("%s, %q in %s: got %q, want %s", c.name, text, c.zone, got, c.want)
			}
		}
	}
}
