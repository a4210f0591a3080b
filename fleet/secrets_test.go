package fleet_test

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"encoding/json"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const dbPassword = "Xk29vLq8Zt4wRb7n"

func packed(t *testing.T, content string, start func(io.Writer) (io.Writer, io.Closer, error)) string {
	t.Helper()
	var out strings.Builder
	entry, archive, err := start(&out)
	testkit.Must(t, err)
	_, err = io.WriteString(entry, content)
	testkit.Must(t, err)
	testkit.Must(t, archive.Close())
	return out.String()
}

func inTar(t *testing.T, content string) string {
	return packed(t, content, func(to io.Writer) (io.Writer, io.Closer, error) {
		archive := tar.NewWriter(to)
		return archive, archive, archive.WriteHeader(&tar.Header{Name: "notes", Size: int64(len(content))})
	})
}

func inGzip(t *testing.T, content string) string {
	return packed(t, content, func(to io.Writer) (io.Writer, io.Closer, error) {
		archive := gzip.NewWriter(to)
		return archive, archive, nil
	})
}

func inZip(t *testing.T, content string) string {
	return packed(t, content, func(to io.Writer) (io.Writer, io.Closer, error) {
		archive := zip.NewWriter(to)
		entry, err := archive.Create("notes")
		return entry, archive, err
	})
}

func inUTF16(t *testing.T, text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	t.Helper()
	wide, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	testkit.Must(t, err)
	return wide
}

func TestASecretAnywhereInAnAttachmentIsRefused(t *testing.T) {
	t.Parallel()
	filler := strings.Repeat("a line of text\n", 100)
	for shape, wrap := range map[string]func(*testing.T, string) string{
		"tar":                 inTar,
		"zip":                 func(t *testing.T, text string) string { return inZip(t, filler+text) },
		"tar.gz in a zip":     func(t *testing.T, text string) string { return inZip(t, inGzip(t, inTar(t, filler+text))) },
		"after the first MiB": func(_ *testing.T, text string) string { return strings.Repeat(filler, 2000) + text },
		"after a NUL":         func(_ *testing.T, text string) string { return "\x00" + text },
		"in a program":        func(_ *testing.T, text string) string { return "\x7fELF\x00" + text },
		"UTF-16 with no mark": func(t *testing.T, text string) string { return inUTF16(t, text, unicode.BigEndian, unicode.IgnoreBOM) },
	} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			r := localRig(t)
			laptop, desktop := r.pair()
			laptop.configure("DB_PASSWORD=" + dbPassword)
			for _, secret := range []string{dbPassword, testkit.ReadFile(t, laptop.local("keys/id_ed25519"))} {
				file := onDesk(t, "folder/file", wrap(t, secret))[0]
				laptop.wontAttach(fault.HoldsSecret, "the attachment file holds", file)
				laptop.wontAttach(fault.HoldsSecret, "the attachment folder/file holds", filepath.Dir(file))
			}
			harmless := wrap(t, "nothing to hide")
			sent := laptop.attach("desktop", onDesk(t, "file", harmless)...)
			desktop.sync()
			equal(t, "the harmless one arrived", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "file")) == harmless, true)
		})
	}
}

func TestASecretInAnAttachmentsNameIsRefused(t *testing.T) {
	t.Parallel()
	laptop, _ := localRig(t).pair()
	laptop.configure("DB_PASSWORD=" + dbPassword)
	paths := onDesk(t, "a/dump-"+dbPassword+".sql", "", "b/"+dbPassword+"/file", "text")
	for _, path := range []string{paths[0], filepath.Dir(paths[0]), filepath.Dir(paths[1]), filepath.Dir(filepath.Dir(paths[1]))} {
		laptop.wontAttach(fault.HoldsSecret, "[masked]", path)
	}
	laptop.attach("desktop", paths[1]) // The folder that it lies in does not travel.
}

func TestWhichLettersHoldASecret(t *testing.T) {
	t.Parallel()
	laptop, _ := localRig(t).pair()
	laptop.configure("DB_PASSWORD=x7Kq2zP", "MAIL_PASS=sunshine", "WIKI_PASS=fleet", `API_TOKEN='a"b\c d9'`, "CACHE=redis://:"+"r3d1sPw@cache",
		"ES_PASS=password", "REQUIRE_TOKEN=disabled", "USE_API_KEY=true", "SMTP_PASSWORD=false")
	for name, c := range map[string]struct {
		text   string
		secret bool
	}{
		"a short value":       {`Type "x7Kq2zP".`, true},
		"a weak value":        {"Log in with sunshine", true},
		"in JSON":             {`{"token": "a\"b\\c d9"}`, true},
		"in a query":          {"https://host/?t=a%22b%5Cc+d9", true},
		"from a URL of ours":  {"Try r3d1sPw", true},
		"in any URL":          {"postgres://app:" + "Tr0ub4dor@host/app", true},
		"a weak one in a URL": {"postgres://app:" + "letmein@host/app", true},
		"a URL with none":     {"postgres://app@host:5432/app", false},
		"a URL with a blank":  {"postgres://app:PASSWORD@host/app", false},
		"a placeholder":       {"Reset the password page", false},
		"a switch":            {"The button is disabled, true or false?", false},
		"a vendor's example":  {"The docs use AKIAIOSFODNN7EXAMPLE", false},
	} {
		t.Run(name, func(t *testing.T) {
			asked := request("desktop", "Log in")
			asked.Want = c.text
			_, err := laptop.Mail.Send(t.Context(), asked)
			if c.secret {
				refused(t, err, fault.HoldsSecret)
			} else {
				testkit.Must(t, err)
			}
		})
	}
}

// printing is a workshop whose action prints output, with these variables in its env.
func printing(t *testing.T, output string, env map[string]string) *workshop {
	t.Helper()
	w := newWorkshop(localRig(t), `cat "$DIR/output"`)
	testkit.WriteFile(t, w.path("output"), output)
	more := ""
	for name, value := range env {
		quoted, err := json.Marshal(value)
		testkit.Must(t, err)
		more += name + ": " + string(quoted) + ", "
	}
	testkit.WriteFile(t, w.path("actions.yaml"), strings.Replace(testkit.ReadFile(t, w.path("actions.yaml")), "env: {", "env: {"+more, 1))
	return w
}

func TestAnActionsOutputIsMaskedAndPlain(t *testing.T) {
	t.Parallel()
	const token, database = `to"k\en-7Zq`, "postgres://app:" + "Tr0ub4dor@host/app"
	env := map[string]string{"DATABASE_URL": database, "MYSQL_PWD": "sunshine", "API_TOKEN": token, "DB_PASSWORD_PROD": "x7Kq2zP"}
	for name, password := range map[string]string{"ONE": "it'sMe99", "TWO": "84/Qz9kLm2", "THREE": "$ecret"} {
		env[name] = "postgres://app:" + password + "@db/app"
	}
	for name, c := range map[string]struct{ output, want string }{
		"a URL":                     {database + " Tr0ub4dor\n", "postgres://app:[masked]@host/app [masked]\n"},
		"MYSQL_PWD":                 {"MYSQL_PWD=sunshine\n", "MYSQL_PWD=[masked]\n"},
		"JSON":                      {`{"t":"to\"k\\en-7Zq"}`, `{"t":"[masked]"}`},
		"a token in UTF-16":         {inUTF16(t, "t="+token+"\r\n", unicode.LittleEndian, unicode.UseBOM), "t=[masked]\n"},
		"with no mark":              {inUTF16(t, "t="+token+";", unicode.LittleEndian, unicode.IgnoreBOM), inUTF16(t, "t=[masked];", unicode.LittleEndian, unicode.IgnoreBOM)},
		"big-endian":                {inUTF16(t, "t="+token+"\r\n", unicode.BigEndian, unicode.UseBOM), "t=[masked]\n"},
		"shorter than a mark":       {"ok", "ok"},
		"CRLF":                      {"hello\r\nworld\r\n", "hello\nworld\n"},
		"signs in a URL's password": {"it'sMe99 84/Qz9kLm2 $ecret", "[masked] [masked] [masked]"},
		"a name with a suffix":      {"x7Kq2zP", "[masked]"},
		"a progress bar":            {"10%\r100%\r\r\n", "10%\n100%\n"},
		"as PowerShell writes it":   {inUTF16(t, "Größe: 5\r\n", unicode.LittleEndian, unicode.UseBOM), "Größe: 5\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := printing(t, c.output, env)
			equal(t, "output", resultOf[fleet.ActionResult](t, succeeded(t, w.outcome(w.ask().ID))).Output, c.want)
		})
	}
}

func TestASecretIsMaskedInOutputOfMixedEncodings(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]unicode.Endianness{"little-endian": unicode.LittleEndian, "big-endian": unicode.BigEndian} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mixed := "one\r\n" + inUTF16(t, "two "+dbPassword+"\r\n", order, unicode.UseBOM) + "three " + dbPassword
			w := printing(t, mixed, map[string]string{"DB_PASSWORD": dbPassword})
			output := resultOf[fleet.ActionResult](t, succeeded(t, w.outcome(w.ask().ID))).Output
			mentions(t, strings.ReplaceAll(output, "\x00", ""), "one\n", "two [masked]", "three [masked]")
		})
	}
}

func TestAWeakPasswordLeavesAStatusReadable(t *testing.T) {
	t.Parallel()
	w := printing(t, "it succeeded", map[string]string{"DB_PASSWORD": "succeeded"})
	equal(t, "output", resultOf[fleet.ActionResult](t, succeeded(t, w.outcome(w.ask().ID))).Output, "it [masked]")
}

func TestAnArchiveThatAJobMadeStaysIfItHoldsASecret(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `cp "$DIR"/*.zip "$FLEET_OUT"`)
	w.desktop.configure("DB_PASSWORD=" + dbPassword)
	filler := strings.Repeat("text ", 100)
	testkit.WriteFile(t, w.path("leak.zip"), inZip(t, filler+dbPassword))
	testkit.WriteFile(t, w.path("fine.zip"), inZip(t, filler))
	job := succeeded(t, w.outcome(w.ask().ID))
	holds(t, "files", job.Files, "fine.zip")
	mentions(t, strings.Join(job.Warnings, "\n"), `"leak.zip" was not sent back`, `in "notes"`)
}

func TestPagesAndPublishedActionsAreMasked(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	file := onDesk(t, "secrets.env", "COLOUR=teal\n")[0]
	w.desktop.configure("DB_PASSWORD=x7Kq2zP", "WATCHER_SECRETS_FILE='"+file+"'")
	testkit.WriteFile(t, w.desktop.local("self/capabilities.md"), "Has x7Kq2zP, teal and mysql://app:"+"letmein@db\n")
	testkit.WriteFile(t, w.path("actions.yaml"), `version: 1
actions:
  work: {description: Logs in with x7Kq2zP, command: [sh], args: {login: {pattern: "x7Kq2zP|none", default: x7Kq2zP}}}
`)
	w.desktop.sync()
	mentions(t, w.get("desktop/capabilities.md"), "Has [masked], [masked] and mysql://app:[masked]@db", "Logs in with [masked]")
	w.nowhere("x7Kq2zP")
}

func TestASecretAsAnArgumentIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	w.laptop.configure("DB_PASSWORD=sunshine")
	_, err := w.laptop.Actions.Run(t.Context(), fleet.ActionRequest{
		Dispatch: fleet.Dispatch{To: "desktop"}, Action: "work", Args: map[string]string{"note": "it is sunshine"},
	})
	refused(t, err, fault.HoldsSecret)
}

func TestArgumentsAreInNoNameOnTheRemote(t *testing.T) {
	inBothForms(t, onLocalRig, onLocalRig, func(t *testing.T, r *rig) {
		w := newWorkshop(r, `echo made > "$FLEET_OUT/file"`)
		withArgument := func(r *fleet.ActionRequest) { r.Args = map[string]string{"note": "zebracorp"} }
		succeeded(t, w.outcome(w.ask(withArgument).ID))
		w.laptop.cancel(w.ask(withArgument).ID)
		w.desktop.work()
		var names []string
		testkit.Must(t, filepath.WalkDir(w.Dir, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				names = append(names, entry.Name())
			}
			return err
		}))
		all := strings.Join(names, "\n")
		equal(t, "an argument among\n"+all, strings.Contains(all, "zebracorp"), false)
		mentions(t, all, "-from-laptop-", "-from-desktop-")
		for _, kind := range []string{"-job-action-", "-status-", "-cancel-"} {
			equal(t, kind+" among\n"+all, strings.Contains(all, kind), r.sealOff)
		}
	})
}

func TestASyncToolsPlaceholdersAreNoMail(t *testing.T) {
	t.Parallel()
	_, desktop := localRig(t).pair()
	for _, name := range []string{".note.md.icloud", "note.md.nextcloud", "note.md.!sync", "note.md"} {
		desktop.plant(name, "# A note")
	}
	desktop.sync()
	holds(t, "waiting", desktop.waiting(), "note.md")
}
