package roster_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// everyAct has an entry of each act.
func everyAct(t testing.TB) *world {
	w := newWorld(t)
	kept := w.admit("laptop", "a*+gpu")
	w.tag("laptop", "a", "+web -gpu")
	w.revoke("laptop", "a", kept...)
	return w
}

// line signs any text as an entry, as another client could.
func (w *world) line(namespace signing.Namespace, entry string, signers ...string) string {
	line := `{"entry":` + entry
	for i, signer := range signers {
		signature, err := w.key(signer).Sign(namespace, []byte(entry))
		testkit.Must(w.t, err)
		line += fmt.Sprintf(`,%q:%q`, []string{"signature", "invite_signature"}[i], signature)
	}
	return line + "}"
}

func signedText(t testing.TB, line string) string {
	var envelope struct{ Entry json.RawMessage }
	testkit.Must(t, json.Unmarshal([]byte(line), &envelope))
	return string(envelope.Entry)
}

func TestForgedAndMalformedEntriesAreRefused(t *testing.T) {
	w := everyAct(t)
	text := func(n int) string { return signedText(t, w.entries[n].Line) }
	found, invite, join, closing, tag := text(0), text(1), text(2), text(3), text(4)
	token := w.names[w.entries[1].Key]
	byLaptop := func(entry string) string { return w.line(signing.Roster, entry, "laptop") }
	byNewcomer := func(entry string) string { return w.line(signing.Roster, entry, "a", token) }
	with := func(entry, member string) string { return strings.TrimSuffix(entry, "}") + "," + member + "}" }
	swap := func(entry, from, to string) string { return strings.Replace(entry, from, to, 1) }
	for _, good := range []string{byLaptop(found), byLaptop(invite), byNewcomer(join), byLaptop(closing), byLaptop(with(tag, `"later": [1]`))} {
		_, err := roster.Parse(good)
		testkit.Must(t, err)
	}
	for name, line := range map[string]string{
		"altered":                        swap(w.entries[4].Line, `"web"`, `"root"`),
		"unsigned":                       w.line(signing.Roster, tag),
		"signed by another key":          w.line(signing.Roster, tag, "a"),
		"signed as a letter":             w.line(signing.Letters, tag, "laptop"),
		"a second entry in the line":     with(w.entries[4].Line, `"entry":`+invite),
		"a join without the token":       w.line(signing.Roster, join, "a"),
		"a join with another token":      w.line(signing.Roster, join, "a", "a"),
		"a join without its own key":     w.line(signing.Roster, join, token, token),
		"a join that names more":         byNewcomer(swap(join, `"after":[`, `"after":["`+w.fleet+`",`)),
		"a padded join":                  byNewcomer(with(join, `"pad":"`+strings.Repeat("x", 8<<10)+`"`)),
		"over the limit":                 byLaptop(with(tag, `"pad":"`+strings.Repeat("x", 4<<20)+`"`)),
		"a repeated member":              byLaptop(with(tag, `"tags":["root"]`)),
		"a member in upper case":         byLaptop(with(invite, `"Admin":false`)),
		"a line break":                   byLaptop(with(tag, "\n"+`"later":1`)),
		"not UTF-8":                      byLaptop(with(tag, "\"later\":\"\xff\"")),
		"null":                           byLaptop("null"),
		"an act with control characters": byLaptop(swap(tag, `"tag"`, `"\u001b[2J"`)),
		"a path for a name":              byLaptop(swap(invite, `"machine":"a"`, `"machine":"../a"`)),
		"a close with no real name":      byLaptop(with(closing, `"machine":"\u001b[2J"`)),
		"a bad tag":                      byLaptop(swap(tag, `"web"`, `"Web *"`)),
		"too many tags":                  byLaptop(swap(tag, `"web"`, strings.Repeat(`"x",`, 100)+`"web"`)),
		"a time past the year 9999":      byLaptop(with(tag, `"expires":"9999-12-31T23:59:59-01:00"`)),
		"an invite with no expiry":       byLaptop(swap(invite, `"expires"`, `"later"`)),
		"a close that names nothing":     byLaptop(swap(closing, `"after"`, `"later"`)),
		"a close that does both":         byLaptop(with(closing, `"cancelled":true`)),
		"a founding within a fleet":      byLaptop(with(found, `"fleet":"`+w.fleet+`"`)),
		"a founder as its own recovery":  byLaptop(swap(found, w.print("recovery"), w.print("laptop"))),
	} {
		if _, err := roster.Parse(line); err == nil || len(roster.NewLog(w.fleet).Read([]string{line})) > 0 {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestWhatIsNotSignedIsNotPassedOn(t *testing.T) {
	found := newWorld(t).entries[0]
	e, err := roster.Parse(strings.TrimSuffix(found.Line, "}") + `, "note": "unsigned", "invite_signature": "words"}`)
	testkit.Must(t, err)
	testkit.DeepEqual(t, e, found)
}

// A signature's white space can take more room when it is written again.
func TestTheLargestEntryLoadsAgain(t *testing.T) {
	w := newWorld(t)
	entry := strings.TrimSuffix(signedText(t, w.tag("laptop", "laptop", "+x").Line), "}")
	line := w.line(signing.Roster, entry+strings.Repeat(" ", 4<<20-len(entry)-1)+"}", "laptop")
	e, err := roster.Parse(strings.TrimSuffix(line, `"}`) + strings.Repeat("\u2028", 60) + `"}`)
	testkit.Must(t, err)
	_, err = roster.NewLog(w.fleet).Load(e.Line)
	testkit.Must(t, err)
}

func TestAnEntryThatNoReaderWouldTakeIsNotWritten(t *testing.T) {
	w := newWorld(t)
	for code, e := range map[fault.Code]roster.Entry{
		fault.BadInput: {Act: roster.Tag, Tags: slices.Repeat([]string{"x"}, 101)},
		fault.TooLarge: {Act: roster.Revoke, Keep: slices.Repeat([]roster.ID{w.fleet}, 70_000)},
	} {
		e.Machine, e.Key = "x", w.print("x")
		_, err := roster.Sign(e, w.key("laptop"), nil)
		wantFault(t, err, code)
	}
}

func TestAFileGivesAnotherMachineTheSameRoster(t *testing.T) {
	w := everyAct(t)
	counts := len(w.entries)
	w.admit("stranger", "x")
	slices.Reverse(w.entries)
	admin, other := roster.NewLog(w.fleet), roster.NewLog(w.fleet)
	admin.Merge(w.entries)
	testkit.Equal(t, len(admin.Entries()), counts)

	lines := roster.Lines([]byte("junk\n\n{\"signature\"\n" + strings.ReplaceAll(string(admin.File()), "\n", "\r\n")))
	testkit.Equal(t, roster.IsNew(lines[1], other.Has), true)
	other.Merge(other.Read(lines))
	testkit.DeepEqual(t, other.Verdict().Roster, w.verdict().Roster)
	testkit.Equal(t, slices.ContainsFunc(lines, func(line string) bool { return roster.IsNew(line, other.Has) }), false)
	testkit.Equal(t, len(other.Read(lines)), 0)
}

// FuzzEntry checks that a line is accepted only with the bytes that were signed.
func FuzzEntry(f *testing.F) {
	w := everyAct(f)
	for _, e := range w.entries {
		f.Add(e.Line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		e, err := roster.Parse(line)
		if err != nil {
			return
		}
		at := slices.Index(ids(w.entries...), e.ID)
		if at < 0 {
			t.Fatalf("an altered entry was accepted: %s", line)
		}
		testkit.DeepEqual(t, e.Entry, w.entries[at].Entry)
		again, err := roster.Parse(e.Line)
		testkit.Must(t, err)
		testkit.DeepEqual(t, again, e)
	})
}

// FuzzJudge gives Judge whatever the holders of any keys could sign: each line is taken as signed.
// "#2" stands for the id of the third entry, and "@a" for the key of a.
func FuzzJudge(f *testing.F) {
	w := everyAct(f)
	w.leave("x", w.admit("laptop", "x")[1])
	w.admit("recovery", "x*")
	w.revoke("x", "x", w.revoke("x", "laptop"))
	var short, long []string
	for fingerprint, name := range w.names {
		short, long = append(short, fingerprint, "@"+name), append(long, `"@`+name+`"`, `"`+fingerprint+`"`)
	}
	var seed []string
	for n, e := range w.entries {
		short = append(short, e.ID, fmt.Sprint("#", n))
		seed = append(seed, strings.NewReplacer(short...).Replace(signedText(f, e.Line)))
	}
	f.Add(strings.Join(seed, "\n"))
	keys := strings.NewReplacer(long...)
	f.Fuzz(func(t *testing.T, text string) {
		w := *w
		w.t, w.entries = t, nil
		log := roster.NewLog("")
		for n, entry := range strings.Split(keys.Replace(text), "\n") {
			for earlier, e := range w.entries {
				entry = strings.ReplaceAll(entry, fmt.Sprintf(`"#%d"`, earlier), `"`+e.ID+`"`)
			}
			e, err := log.Load(`{"entry":` + entry + `}`)
			if err != nil || !signing.IsFingerprint(e.By) {
				e = roster.Signed{ID: fmt.Sprint("refused", n)}
			}
			w.entries = append(w.entries, e)
		}
		w.fleet = w.entries[0].ID
		w.want(strings.Join(w.describe(w.verdict().Roster), " "))
	})
}
