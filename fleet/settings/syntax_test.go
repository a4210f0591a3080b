package settings

import (
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestValues(t *testing.T) {
	home := newHome(t)
	t.Setenv("lower", "env")
	t.Setenv("EARLIER", "env")
	t.Setenv("EMPTY", "")
	for written, want := range map[string]string{
		``:                              "",
		` # c`:                          "",
		`1 # c # d`:                     "1",
		`1#c`:                           "1#c",
		`"a # b" # it's "c"`:            "a # b",
		`two words  `:                   "two words",
		`a\ b\$c`:                       "a b$c",
		`"say \"hi\" \$5 \\"`:           `say "hi" $5 \`,
		`'$HOME \ "x" \'`:               `$HOME \ "x" \`,
		`'it'\''s'`:                     "it's",
		`"'quoted'"`:                    "'quoted'",
		`"Bob’s"`:                       "Bob’s",
		`"$lower/${EARLIER}x"`:          "env/filex",
		`${EMPTY:-d}${EMPTY-e}`:         "d",
		`"${NOT_SET:-${lower}/$lower}"`: "env/env",
		`${lower:-$NOT_SET}`:            "env",
		`5$`:                            "5$",
		`~/x`:                           home + "/x",
		`"~/x"`:                         "~/x",
		`"C:\new\Users"`:                `C:\new\Users`,
		`"C:\\new\\Users"`:              `C:\new\Users`,
		`C:\O'Brien\my dir\ # c`:        `C:\O'Brien\my dir\`,
		`"\\nas\c$\new"`:                `\\nas\c$\new`,
		`"\\\\nas\\share"`:              `\\nas\share`,
		`\\nas\share`:                   `\\nas\share`,
		`"C:\Users\$lower"`:             `C:\Users\env`,
		"\"a\\\nb\"":                    "ab",
		"a \\\nb":                       "a b",
		"\"AAAA\nBBB=\n\"":              "AAAA\nBBB=\n",
	} {
		t.Run(written, func(t *testing.T) {
			s := load(t, Source{Config: put(t, home, "EARLIER=file\nRCLONE_X="+written+"\n"+minimal)})
			testkit.DeepEqual(t, s.RcloneEnv["RCLONE_X"], want)
		})
	}
}

func TestUntidyFilesReadAsCleanOnes(t *testing.T) {
	home := newHome(t)
	const clean = "# Café\n" + minimal + "FLEET=\"desktop server\"\nTIMER_MINUTE=\"7\"\n"
	want := load(t, Source{Config: put(t, home, clean)})
	testkit.DeepEqual(t, want.Fleet, []string{"desktop", "server"})
	testkit.DeepEqual(t, want.TimerMinute, 7)

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	testkit.Must(t, err)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"Latin-1 comment":  strings.ReplaceAll(clean, "é", "\xe9"),
		"export":           strings.ReplaceAll(clean, "\nM", "\n\texport  M") + "export FLEET\n",
		"spaces":           strings.ReplaceAll(clean, "=", " =\u00a0"),
		"no quotes":        strings.ReplaceAll(clean, `"`, ""),
		"no last newline":  strings.TrimSpace(clean),
		"commas":           clean + `FLEET="desktop, server,"`,
		"several lines":    clean + "FLEET=\"\n  desktop\n  server\n\"",
		"own and repeats":  clean + `FLEET="laptop desktop server desktop"`,
		"leading zero":     clean + "TIMER_MINUTE=07",
		"unused key":       `FLEETPOST_HOME="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"` + "\n" + clean,
		"unused, unclosed": "OTHER=\"C:\\dir\\\"\n" + clean,
	} {
		t.Run(name, func(t *testing.T) { testkit.DeepEqual(t, load(t, Source{Config: put(t, home, text)}), want) })
	}
}

func TestBadLinesAreNamedAndNeverRepeated(t *testing.T) {
	home := newHome(t)
	cases := map[string]string{
		`LOCAL_ROOT="$hush/x"`:      "not set",
		`LOCAL_ROOT=%hush%/x`:       "not set",
		`LOCAL_ROOT="$(hush)"`:      "runs no commands",
		"LOCAL_ROOT=`hush`":         "runs no commands",
		`LOCAL_ROOT=${hush%/*}`:     "${NAME:-default}",
		`LOCAL_ROOT=$'hush'`:        "plain quotes",
		`LOCAL_ROOT=“hush”`:         "typographic",
		`LOCAL_ROOT="hush”`:         "typographic",
		`LOCAL_ROOT="hush`:          "never closed",
		`LOCAL_ROOT=/o'hush`:        "never closed",
		`LOCAL_ROOT="C:\hush\"`:     "backslash",
		`LOCAL_ROOT="a" hush`:       "outside its quotes",
		`LOCAL_ROOT="hush";`:        "';'",
		`LOCAL_ROOT=a hush=b`:       "another assignment",
		`LOCAL_ROOT=~hush/x`:        "another user's",
		"LOCAL_ROOT=hush\xe9":       "UTF-8",
		"LOCAL_ROOT=\"a\nhush\"":    "line break",
		`RCLONE_CONFIG_PASS=a$hush`: "single quotes",
		`RCLONE_REMOTE=hush`:        "neither a colon nor a slash",
		`RCLONE_REMOTE=`:            "is empty",
		`MACHINE_NAME=../hush`:      "cannot name a machine",
		`FLEET="a hush/.."`:         "position 2",
		`FLEET="hush Hush"`:         "only by case",
		`FLEET=Laptop`:              "only by case",
		`TIMER_MINUTE=hush`:         "0 to 59",
		`TIMER_MINUTE=-1`:           "0 to 59",
	}
	if runtime.GOOS != "windows" {
		for _, line := range []string{`LOCAL_ROOT="C:\hush"`, `LOCAL_ROOT=C:/hush`, `MEMORY_DIR="$HOME\hush"`, `MEMORY_DIR='%hush%\x'`, `RCLONE_REMOTE='\\nas\hush\'`, `RCLONE_REMOTE=D:\hush\`} {
			cases[line] = "Windows path"
		}
	}
	for line, cause := range cases {
		t.Run(line, func(t *testing.T) {
			path := put(t, home, minimal+line+"\nCOORD_DIR=\"hush\"\n# it's hush\n")
			if strings.HasSuffix(line, "=") {
				put(t, home, minimal+line)
			}
			key, _, _ := strings.Cut(line, "=")
			_, err := Load(Source{Config: path})
			if said := refused(t, err, fault.BadSettings, path+" line 3: "+key, cause); strings.Contains(said, "hush") {
				t.Errorf("the file's content is in: %s", said)
			}
		})
	}
}

func TestBadFiles(t *testing.T) {
	home := newHome(t)
	for name, c := range map[string]struct{ text, want string }{
		"no assignment": {minimal + "A='1\n2'\nhush: x\n", "line 5 is not an assignment"},
		"missing key":   {"RCLONE_REMOTE=hush:\n", "MACHINE_NAME is not set"},
		"via a bad key": {minimal + "hush=$(pwd)\nLOCAL_ROOT=$hush/x\n", "line 4: LOCAL_ROOT uses the variable from line 3"},
		"doubling":      {minimal + "LOCAL_ROOT=hush\n" + strings.Repeat("LOCAL_ROOT=$LOCAL_ROOT$LOCAL_ROOT\n", 60), "LOCAL_ROOT"},
		"binary":        {"h\x00ush", "UTF-8"},
		"too large":     {minimal + strings.Repeat("#hush\n", dotenv.MaxBytes/5), "1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(Source{Config: put(t, home, c.text)})
			if said := refused(t, err, fault.BadSettings, c.want); strings.Contains(said, "hush") {
				t.Errorf("the file's content is in: %s", said)
			}
		})
	}
}
