package overview

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/duration"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// Up to these numbers of machines, the map has room for names, and for large marks.
const (
	maxNamedOnMap = 18
	maxLargeOnMap = 200
)

// page is what the template is given.
type page struct {
	Overview
	Style  template.CSS
	Script template.JS
	zone   *time.Location
	// rows gives each machine's place in the table, by which the script knows it.
	rows map[string]int
}

// WritePage writes one HTML file that needs nothing else. Its times are local.
func (o Overview) WritePage(to io.Writer) error { return o.writePage(to, time.Local) }

func (o Overview) writePage(to io.Writer, zone *time.Location) error {
	// It is parsed here, so that no other command pays for that at start-up.
	parsed, err := template.New("page").Funcs(template.FuncMap{"number": number, "plural": plural, "join": strings.Join}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	p := page{o, template.CSS(pageStyle), template.JS(pageScript), zone, map[string]int{}}
	for i, m := range o.Machines {
		p.rows[m.Machine] = i
	}
	buffered := bufio.NewWriter(to)
	if err := parsed.Execute(buffered, p); err != nil {
		return err
	}
	return buffered.Flush()
}

// Policy lets the browser load nothing, and run no style or script but the page's own. The one image is its icon.
func (page) Policy() string {
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'", digest(pageStyle), digest(pageScript))
}

// Date gives a time in full.
func (p page) Date(t time.Time) string { return t.In(p.zone).Format("Mon 2 Jan 2006, 15:04 MST") }

// Clock gives a time within the last days.
func (p page) Clock(t time.Time) string { return t.In(p.zone).Format("2 Jan 15:04") }

// Ago counts back from when the page was written.
func (p page) Ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	switch age := p.AsOf.Sub(*t); {
	case age < -2*time.Minute:
		return "in the future"
	case age < 2*time.Minute:
		return "just now"
	default:
		return duration.Roughly(age) + " ago"
	}
}

// Places lists the rows of machines, for the filter. A machine that has been retired has none.
func (p page) Places(machines []string) string {
	var places []string
	for _, machine := range machines {
		if row, found := p.rows[machine]; found {
			places = append(places, strconv.Itoa(row))
		}
	}
	return strings.Join(places, " ")
}

// Worst is the tone of the headline.
func (p page) Worst() tone {
	for _, level := range []Level{Error, Warning, Notice} {
		if slices.ContainsFunc(p.Attention, func(item Item) bool { return item.Level == level }) {
			return level.Tone()
		}
	}
	return good
}

// HasRollouts reports whether any group is one.
func (p page) HasRollouts() bool { return slices.ContainsFunc(p.Groups, Group.IsRollout) }

// stateCount is one line of the map's legend.
type stateCount struct {
	State State
	Count int
}

// Legend has the states that some machine is in.
func (p page) Legend() (legend []stateCount) {
	for _, state := range States() {
		if n := p.count(state); n > 0 {
			legend = append(legend, stateCount{state, n})
		}
	}
	return legend
}

// Map has the machines by name, so that a fault in one rack or region shows as a patch.
func (p page) Map() []Machine {
	return slices.SortedFunc(slices.Values(p.Machines), func(x, y Machine) int { return strings.Compare(x.Machine, y.Machine) })
}

// MapSize is the class that sizes the map's marks.
func (p page) MapSize() string {
	switch {
	case len(p.Machines) <= maxNamedOnMap:
		return "named"
	case len(p.Machines) <= maxLargeOnMap:
		return "large"
	}
	return "small"
}

// figure is one of the numbers at the top.
type figure struct {
	Label, Value, Of, Note string
}

// Figures sum up the fleet.
func (p page) Figures() []figure {
	var jobs JobCounts
	var services, failing, running int
	for _, m := range p.Machines {
		jobs, services = jobs.Plus(m.Jobs), services+len(m.Services)
		for _, s := range m.Services {
			switch s.Tone() {
			case bad:
				failing++
			case good:
				running++
			}
		}
	}
	ended, fine := jobs.Succeeded+jobs.Failed, p.count(OK)+p.count(Busy)
	return []figure{
		{"Healthy machines", number(fine), number(len(p.Machines)), cmp.Or(amounts(
			amount{p.count(Failing), "failing"}, amount{p.count(Overdue), "overdue"}, amount{p.count(Quiet), "quiet"}), "All of them")},
		{"Running services", number(running), number(services), cmp.Or(amounts(
			amount{failing, "failing"}, amount{services - failing - running, "not running"}), "None failing")},
		{"Jobs ok in 24 h", number(jobs.Succeeded), number(ended), cmp.Or(amounts(amount{jobs.Failed, "failed"}), "None failed")},
		{"Running jobs", number(jobs.Running), "", cmp.Or(amounts(amount{jobs.Waiting, "waiting"}), "None waiting")},
	}
}

// segment is a part of a progress bar. X and Width are percentages.
type segment struct {
	Tone     tone
	X, Width string
}

// Bar divides a group's progress bar. What waits is left empty.
func (page) Bar(c JobCounts) (bar []segment) {
	done := 0
	add := func(t tone, n int) {
		if n > 0 {
			bar = append(bar, segment{t, percent(float64(done) / float64(c.Total())), percent(float64(n) / float64(c.Total()))})
		}
		done += n
	}
	add(good, c.Succeeded)
	add(bad, c.Failed)
	add(idle, c.Cancelled)
	add(busy, c.Running)
	return bar
}

func percent(fraction float64) string { return strconv.FormatFloat(100*fraction, 'f', 2, 64) + "%" }
