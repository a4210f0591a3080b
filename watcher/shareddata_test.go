//go:build unix

package watcher_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

const sharesMedia = "shared_data: {store: media}"

// withAPI commits web's entry again, beside a process called api that has those keys.
func (r *rig) withAPI(address string, keys ...string) {
	web := testkit.ReadFile(r.t, r.repo.Path+"/fleet_manifest.yaml")
	r.repo.Commit("Add the api", map[string]string{"api/part": "a1", "fleet_manifest.yaml": web + r.entry("api", address, proven, keys...)})
}

func TestServicesShareADirectory(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t, api := r.t, testkit.FreeAddress(r.t)
		r.repo.Write(map[string]string{"web/store/logo": "seed", "api/inbox/other": "late"})
		commit("v1", proven, sharesMedia)
		r.follows("web")
		r.withAPI(api, "shared_data: {inbox: media, cache: own}")
		contains(t, strings.Join(r.plan().Services[1].Why, "; "), "will not see its own inbox/other")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.get("/write?store/photo")+get(api, "/write?inbox/thumbnail"), "<nil><nil>")
		testkit.Equal(t, get(api, "/read?inbox/logo")+" "+get(api, "/read?inbox/photo")+" "+r.get("/read?store/thumbnail"), "seed v1 a1")
		testkit.Equal(t, get(api, "/read?cache/photo"), "")

		r.do(watcher.Remove, "web")
		r.do(watcher.Remove, "api")
		testkit.Equal(t, testkit.ReadFile(t, r.file("data/_shared/media/photo")), "v1")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.get("/read?store/thumbnail"), "a1")
	})
}

func TestADataDirectoryBecomesShared(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t, api := r.t, testkit.FreeAddress(r.t)
		commit("v1", proven, hasStore)
		r.follows("web")
		r.get("/write?store/photo")

		commit("v2 exits", proven, sharesMedia)
		contains(t, r.why(), "the files of its data directory store move to the shared data media")
		fails(t, r.tryDeploy(nil), fault.Failed)
		testkit.Equal(t, r.get("/read?store/photo")+r.get("/write?store/meanwhile"), "v1<nil>")

		commit("v3", proven, sharesMedia)
		r.withAPI(api, "shared_data: {inbox: media}")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.get("/read?store/photo")+" "+get(api, "/read?inbox/meanwhile"), "v1 v1")
		r.get("/write?store/later")
		_, err := r.watcher.Rollback(t.Context(), watcher.RollbackRequest{Service: "web"})
		testkit.Must(t, err)
		testkit.Equal(t, r.answer()+" "+r.get("/read?store/later"), "v1 v3")
		testkit.Must(t, r.tryDeploy(nil))

		// Reverting the commit hides nothing either.
		commit("v4", proven, hasStore)
		contains(t, r.why(), "its data directory store is a link to the shared data media")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.answer()+" "+r.get("/read?store/later"), "v4 v3")
	})
}

func TestSharedDataThatADeployWouldHide(t *testing.T) {
	t.Parallel()
	remove := func(r *rig) { r.do(watcher.Remove, "web") }
	fill := func(dir string) func(*rig) {
		return func(r *rig) {
			testkit.Must(r.t, os.MkdirAll(r.file(dir), 0o700))
			testkit.WriteFile(r.t, r.file(dir+"/photo"), "other")
		}
	}
	moved := func(r *rig) { r.ship("v1", proven, sharesMedia) }
	const pictures, renamed, dropped = "shared_data: {store: pictures}", "renamed_shared_data: {media: pictures}", "dropped_shared_data: [media]"
	for name, c := range map[string]struct {
		was    string
		before func(*rig)
		keys   []string
		// refusal is empty where the deploy goes ahead. The release then reads photo as sees.
		refusal, fix, photo, sees string
	}{
		"removed":                   {was: sharesMedia, refusal: "the shared data media of web", fix: dropped},
		"dropped":                   {was: sharesMedia, keys: []string{pictures, dropped}, photo: "store/photo"},
		"seen elsewhere":            {was: sharesMedia, keys: []string{"shared_data: {files: media}"}, photo: "files/photo", sees: "v1"},
		"renamed":                   {was: sharesMedia, keys: []string{pictures}, refusal: "media", fix: renamed},
		"renamed after a removal":   {was: sharesMedia, before: remove, keys: []string{pictures}, refusal: "media", fix: renamed},
		"renamed after a move":      {was: hasStore, before: moved, keys: []string{pictures}, refusal: "media", fix: renamed},
		"dropped after a move":      {was: hasStore, before: moved, keys: []string{pictures, dropped}, photo: "store/photo"},
		"renamed as told":           {was: sharesMedia, keys: []string{pictures, renamed}, photo: "store/photo", sees: "v1"},
		"swapped for another's":     {was: sharesMedia, before: fill("data/_shared/pictures"), keys: []string{pictures}, refusal: "media", fix: dropped},
		"renamed onto other files":  {was: sharesMedia, before: fill("data/_shared/pictures"), keys: []string{pictures, renamed}, refusal: "both hold files", fix: dropped},
		"made its own":              {was: sharesMedia, keys: []string{hasStore}, refusal: "media", fix: "data/web/store"},
		"made its own by hand":      {was: sharesMedia, before: fill("data/web/store"), keys: []string{hasStore}, photo: "store/photo", sees: "other"},
		"shared onto other files":   {was: hasStore, before: fill("data/_shared/media"), keys: []string{sharesMedia}, refusal: "both hold files", fix: "dropped_data: [store]"},
		"given up for other files":  {was: hasStore, before: fill("data/_shared/media"), keys: []string{sharesMedia, "dropped_data: [store]"}, photo: "store/photo", sees: "other"},
		"shared elsewhere":          {was: hasStore, before: fill("data/_shared/media"), keys: []string{"shared_data: {files: media}"}, refusal: "store", fix: "renamed_data: {store: files}"},
		"shared elsewhere, as told": {was: hasStore, keys: []string{"shared_data: {files: media}", "renamed_data: {store: files}"}, photo: "files/photo", sees: "v1"},
		"shared in part":            {was: hasStore, keys: []string{"shared_data: {store/part: media}"}, refusal: "store", fix: "Copy those"},
		"shared after a removal":    {was: hasStore, before: remove, keys: []string{sharesMedia}, photo: "store/photo", sees: "v1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.ship("v1", proven, c.was)
			r.get("/write?store/photo")
			if c.before != nil {
				c.before(r)
			}
			r.commit("v2", proven, c.keys...)
			if c.refusal != "" {
				r.isRefused(c.refusal, c.fix)
			} else {
				r.follows("web")
				testkit.Equal(t, r.answer()+" "+r.get("/read?"+c.photo), "v2 "+c.sees)
			}
			first := map[string]string{hasStore: "data/web/store/photo", sharesMedia: "data/_shared/media/photo"}[c.was]
			testkit.Equal(t, testkit.ReadFile(t, r.file(first)), "v1")
		})
	}
}

func TestTwoServicesCannotBothBringFilesToSharedData(t *testing.T) {
	t.Parallel()
	r, api := newRig(t), testkit.FreeAddress(t)
	r.commit("v1", proven, hasStore)
	r.withAPI(api, hasStore)
	r.follows("web api")
	r.get("/write?store/photo")
	get(api, "/write?store/note")
	r.commit("v2", proven, sharesMedia)
	r.withAPI(api, sharesMedia)
	r.isRefused("the data directory store of api would move there too")

	get(api, "/delete?store/note")
	testkit.Must(t, r.tryDeploy(nil))
	testkit.Equal(t, r.get("/read?store/photo")+" "+get(api, "/read?store/photo"), "v1 v1")
}

func TestSharedDataIsNotReplacedUnderAContainer(t *testing.T) {
	t.Parallel()
	r, commit := containerRig(t)
	api := testkit.FreeAddress(t)
	commit("v1", proven, sharesMedia)
	r.withAPI(api, hasStore)
	r.follows("web api")
	get(api, "/write?store/note")
	commit("v1", proven, sharesMedia)
	r.withAPI(api, sharesMedia)
	err := r.tryDeploy(nil)
	fails(t, err, fault.Refused, "while the container of web has that open")
	contains(t, fault.From(err).Hint, "fleet service stop web")

	r.do(watcher.Stop, "web")
	testkit.Must(t, r.tryDeploy(nil))
	r.do(watcher.Restart, "web")
	testkit.Equal(t, fmt.Sprint(r.get("/read?store/note"), r.get("/write?store/photo")), "a1<nil>")
}
