package git_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

// lfsServer answers the batch API of Git LFS at any path, with the objects of repo.
func lfsServer(repo *gittest.Repo) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.ServeFile(w, r, filepath.Join(repo.Dir, "lfs", "objects", r.URL.Path))
			return
		}
		var batch struct {
			Objects []struct {
				Oid  string
				Size int
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&batch)
		var objects []string
		for _, o := range batch.Objects {
			href := fmt.Sprintf("http://%s/%s/%s/%s", r.Host, o.Oid[:2], o.Oid[2:4], o.Oid)
			objects = append(objects, fmt.Sprintf(`{"oid": %q, "size": %d, "actions": {"download": {"href": %q}}}`, o.Oid, o.Size, href))
		}
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
		fmt.Fprintf(w, `{"objects": [%s]}`, strings.Join(objects, ","))
	}
}

func TestLFSContent(t *testing.T) {
	userSettings(t, "[lfs]\nfetchexclude = *\n")
	origin, library, elsewhere := gittest.New(t), gittest.New(t), gittest.New(t)
	origin.Pin("web/lib", library.Path, library.Commit("Begin", map[string]string{".gitattributes": gittest.LFSAttributes, "l.bin": library.InLFS("the library's")}))
	pointer := origin.InLFS("content")
	origin.Commit("Begin", map[string]string{
		".gitattributes": gittest.LFSAttributes, "web/a, [b].bin": pointer, "web/raw.bin": "raw", "web/sample.txt": pointer, "never/pushed.bin": elsewhere.InLFS("absent"),
	})
	origin.Git("tag", "--annotate", "--message", "v1", "v1")
	want := map[string]string{"web/a, [b].bin": "content", "web/raw.bin": "raw", "web/sample.txt": pointer, "web/lib/l.bin": "the library's", "web/lib/.gitattributes": gittest.LFSAttributes}
	m := mirrorOf(t, origin)
	out := m.checkOut("web")
	testkit.DeepEqual(t, filesIn(t, out.WorkTree), want)
	testkit.DeepEqual(t, ask(t, out, "status", "--porcelain")+ask(t, out, "describe", "--dirty"), "v1")
	m.refuses(fault.Unreachable, `Git LFS file "never/pushed.bin"`)

	m.origin = git.Remote{}
	testkit.DeepEqual(t, filesIn(t, m.checkOut("web").WorkTree), want)
	m.refuses(fault.Refused, `Git LFS file "never/pushed.bin"`, "bundle")

	m.origin.URL = origin.Path
	kept, _ := filepath.Glob(filepath.Join(m.store.Dir, "lfs", "objects", "*", "*", "*"))
	testkit.DeepEqual(t, len(kept), 1)
	replace := func(content string) {
		testkit.Must(t, os.Remove(kept[0])) // It may be a hard link to the origin's.
		testkit.Must(t, os.WriteFile(kept[0], []byte(content), 0o600))
	}
	replace("cut")
	testkit.DeepEqual(t, filesIn(t, m.checkOut("web").WorkTree), want)
	replace("CONTENT")
	_, err := m.try("web")
	fails(t, err, fault.Damaged)
	testkit.DeepEqual(t, filesIn(t, m.checkOut("web").WorkTree), want)
}

func TestTheTokenGoesOnlyToItsOwnLFSServer(t *testing.T) {
	userSettings(t, "")
	origin := gittest.New(t)
	m := mirrorOf(t, origin)
	m.origin = git.Remote{URL: withToken(t, lfsServer(origin)) + "o/r.git", Token: token}
	commit := func(content, server string) {
		files := map[string]string{".gitattributes": gittest.LFSAttributes, "a.bin": origin.InLFS(content), ".lfsconfig": "[lfs]\nfetchexclude = *\n"}
		if server != "" {
			files[".lfsconfig"] += "url = " + server + "\n"
		}
		origin.Commit("Change", files)
	}
	commit("one", "")
	testkit.DeepEqual(t, filesIn(t, m.checkOut().WorkTree)["a.bin"], "one")
	commit("two", serve(t, lfsServer(origin)))
	testkit.DeepEqual(t, filesIn(t, m.checkOut().WorkTree)["a.bin"], "two")

	other, seen := stranger(t)
	commit("three", other)
	_, err := m.try()
	testkit.DeepEqual(t, err != nil && strings.Contains(err.Error(), `Git LFS file "a.bin"`), true)
	testkit.DeepEqual(t, seen(), []bool{true, false})
	commit("four", "file://"+filepath.ToSlash(origin.Path))
	m.refuses(fault.Refused, ".lfsconfig names a path on this machine")
}

func TestLFSWithoutItsProgram(t *testing.T) {
	origin, bin := gittest.New(t), t.TempDir()
	origin.Commit("Begin", map[string]string{".gitattributes": gittest.LFSAttributes, "a.bin": origin.InLFS("content")})
	testkit.Must(t, os.Symlink(testkit.Need(t, "git"), filepath.Join(bin, "git")))
	t.Setenv("PATH", bin)
	mirrorOf(t, origin).refuses(fault.Failed, `Git LFS file "a.bin"`, "git-lfs is not installed")
}
