package settings

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestSealIsOnUnlessItIsSet(t *testing.T) {
	home := newHome(t)
	for _, line := range []string{"", "SEAL=", `SEAL=" "`, "#SEAL=off"} {
		testkit.DeepEqual(t, load(t, Source{Config: put(t, home, minimal+line)}).Seal, SealOn)
	}
}

func TestSealAsPeopleTypeAndSaveIt(t *testing.T) {
	home := newHome(t)
	for _, want := range []Seal{SealOn, SealOff, SealRequire} {
		word := string(want)
		clean := "SEAL=" + word + "\n" + minimal
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		testkit.Must(t, err)
		for name, text := range map[string]string{
			"clean":           clean,
			"capitals":        minimal + "SEAL=" + strings.ToUpper(word) + "\n",
			"first capital":   minimal + "SEAL=" + strings.ToUpper(word[:1]) + word[1:] + "\n",
			"double quotes":   minimal + `SEAL="` + word + "\"\n",
			"single quotes":   minimal + "SEAL=' " + word + " '\n",
			"spaces":          minimal + "  SEAL = " + word + " \t\n",
			"export":          minimal + "export SEAL=" + word + "\n",
			"comment":         minimal + "SEAL=" + word + " # for now\n",
			"no last newline": minimal + "SEAL=" + word,
			"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
			"BOM":             "\ufeff" + clean,
			"UTF-16":          utf16,
		} {
			t.Run(word+", "+name, func(t *testing.T) {
				s := load(t, Source{Config: put(t, home, text)})
				testkit.DeepEqual(t, s.Seal, want)
				testkit.DeepEqual(t, s.Notices, nil)
			})
		}
	}
}

func TestAWrongSealStopsMail(t *testing.T) {
	home := newHome(t)
	for _, word := range []string{"required", "true", "no", "0", `"on off"`} {
		path := put(t, home, minimal+"SEAL="+word+"\n")
		_, err := Load(Source{Config: path})
		refused(t, err, fault.BadSettings, path+" line 3: SEAL", "on, off, require")
	}
}

// To pass over the line would send plain mail that its writer meant to forbid.
func TestSealInLowerCaseStopsMail(t *testing.T) {
	home := newHome(t)
	for _, key := range []string{"seal", "Seal"} {
		_, err := Load(Source{Config: put(t, home, minimal+key+"=require\n")})
		refused(t, err, fault.BadSettings, "line 3: "+key, "Write SEAL")
	}
	ownVariables := "SEA=x\nREAL=x\nSEALED_SECRETS=x\n"
	testkit.DeepEqual(t, load(t, Source{Config: put(t, home, minimal+ownVariables)}).Notices, nil)
}

func TestSealFromTheEnvironment(t *testing.T) {
	home, work := newHome(t), t.TempDir()
	own := put(t, filepath.Join(home, ".fleetpost"), minimal+"SEAL=off\n")
	put(t, work, minimal+"SEAL=on\n")
	for _, src := range []Source{{Config: own}, {Dir: work}} {
		t.Setenv("SEAL", "Require")
		testkit.DeepEqual(t, load(t, src).Seal, SealRequire)

		t.Setenv("SEAL", "maybe")
		_, err := Load(src)
		refused(t, err, fault.BadSettings, "SEAL in the environment", "on, off, require")
	}
}

func TestACheckoutCannotSetSeal(t *testing.T) {
	newHome(t)
	work := t.TempDir()
	for _, word := range []string{"off", "require", "nonsense"} {
		path := put(t, work, minimal+"SEAL="+word+"\n")
		s := load(t, Source{Dir: work})
		testkit.DeepEqual(t, s.Seal, SealOn)
		testkit.DeepEqual(t, s.Notices, []string{
			path + " was found in the working directory, so it is used for mail only. Ignored: SEAL. Pass it as --config to use them.",
		})
	}
	testkit.DeepEqual(t, load(t, Source{Dir: work, Config: put(t, work, minimal+"SEAL=off\n")}).Seal, SealOff)
}

func TestTheUsersOwnSealCountsInACheckout(t *testing.T) {
	own, work := filepath.Join(newHome(t), ".fleetpost"), t.TempDir()
	for _, want := range []Seal{SealRequire, SealOff} {
		put(t, own, minimal+"SEAL="+string(want)+"\n")
		for _, line := range []string{"", "SEAL=on", "SEAL=off", "SEAL=", "seal=off"} {
			checkout := put(t, work, minimal+line)
			s := load(t, Source{Dir: work})
			testkit.DeepEqual(t, s.Path, checkout)
			testkit.DeepEqual(t, s.Seal, want)
		}
	}
}

func TestACheckoutHidesNoSlipInTheUsersOwnSeal(t *testing.T) {
	own, work := filepath.Join(newHome(t), ".fleetpost"), t.TempDir()
	put(t, work, minimal)
	for line, says := range map[string]string{
		"SEAL=required": "on, off, require", "seal=require": "Write SEAL", "SEAL require": "is not an assignment",
	} {
		path := put(t, own, minimal+line+"\n")
		_, err := Load(Source{Dir: work})
		refused(t, err, fault.BadSettings, path+" line 3", says)
	}
}

func TestAnEmptySealInTheEnvironmentLeavesRequireInForce(t *testing.T) {
	path := put(t, newHome(t), minimal+"SEAL=require\n")
	t.Setenv("SEAL", "")
	testkit.DeepEqual(t, load(t, Source{Config: path}).Seal, SealRequire)
}
