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

func (r *rig) why() string { return strings.Join(r.plan().Services[0].Why, "; ") }

func (r *rig) isRefused(says ...string) {
	r.t.Helper()
	built, err := r.cycle()
	fails(r.t, err, fault.Refused)
	contains(r.t, err.Error()+fault.From(err).Hint, says...)
	testkit.Equal(r.t, built, "")
	contains(r.t, r.status().Problem, says[0])
	plan := r.plan()
	contains(r.t, plan.Services[0].Refusal.Message, says[0])
	fails(r.t, r.apply(plan), fault.Refused, says[0])
}

func TestARenamedDataDirectory(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t := r.t
		commit("v1", proven, "data: [uploads]")
		r.follows("web")
		r.get("/write?uploads/photo")
		commit("v2", proven, "data: [files/media]")
		r.isRefused("uploads", "renamed_data: {", "dropped_data: [")
		testkit.Equal(t, r.answer(), "v1")

		commit("v2", proven, "data: [files/media]", "renamed_data: {uploads: files/media}")
		contains(t, r.why(), "uploads move to", "files/media")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.answer()+" "+r.get("/read?files/media/photo"), "v2 v1")
		r.get("/write?files/media/later")
		r.rollBack()
		testkit.Equal(t, r.answer()+" "+r.get("/read?uploads/later"), "v1 v2")
		testkit.Must(t, r.tryDeploy(nil))

		// The old name can be given to a directory of its own.
		commit("v3", proven, "data: [uploads, files/media]")
		contains(t, r.why(), "uploads starts empty")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.get("/read?uploads/photo")+", "+r.get("/read?files/media/photo"), ", v1")
	})
}

func TestDataThatADeployWouldHide(t *testing.T) {
	t.Parallel()
	remove := func(r *rig) { r.do(watcher.Remove, "web") }
	byHand := func(r *rig) {
		testkit.Must(r.t, os.CopyFS(r.file("data/web/media"), os.DirFS(r.file("data/web/store"))))
	}
	leave := func(r *rig) {
		_, err := r.watcher.Rollback(r.t.Context(), watcher.RollbackRequest{Release: 1})
		testkit.Must(r.t, err)
	}
	stale := func(r *rig) {
		r.ship("v1", proven, "data: [store, cache]")
		r.get("/write?cache/page")
		r.ship("v1", proven, "data: [store]", "dropped_data: [cache]")
	}
	for name, c := range map[string]struct {
		before func(*rig)
		keys   []string
		// refusal is empty where the deploy goes ahead, and the photo is then at found.
		refusal, found string
	}{
		"removed":                     {refusal: "store"},
		"narrowed":                    {keys: []string{"data: [store/cache]"}, refusal: "store"},
		"renamed after a removal":     {before: remove, keys: []string{"data: [media]"}, refusal: "store"},
		"renamed onto other files":    {before: byHand, keys: []string{"data: [media]", "renamed_data: {store: media}"}, refusal: "both hold files"},
		"dropped":                     {keys: []string{"data: [media]", "dropped_data: [store]"}},
		"copied by hand":              {before: byHand, keys: []string{"data: [media]"}, found: "media/photo"},
		"the same after a removal":    {before: remove, keys: []string{"data: [store]"}, found: "store/photo"},
		"renamed as told, after it":   {before: remove, keys: []string{"data: [media]", "renamed_data: {store: media}"}, found: "media/photo"},
		"renamed after a rollback":    {before: leave, keys: []string{"data: [media]"}, refusal: "store"},
		"left by a rollback":          {before: leave},
		"beside files that are stale": {before: stale, keys: []string{"data: [cache]"}, refusal: "store"},
		"emptied":                     {before: func(r *rig) { r.get("/delete?store/photo") }, keys: []string{"data: [media]"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.ship("v0", proven)
			r.ship("v1", proven, "data: [store]")
			r.get("/write?store/photo")
			if c.before != nil {
				c.before(r)
			}
			r.commit("v2", proven, c.keys...)
			if c.refusal != "" {
				r.isRefused(c.refusal)
			} else {
				r.follows("web")
				testkit.Equal(t, r.answer(), "v2")
			}
			if c.found != "" {
				testkit.Equal(t, r.get("/read?"+c.found), "v1")
			}
			_, err := os.Stat(r.file("data/web/store/photo"))
			testkit.Equal(t, err == nil, name != "emptied")
		})
	}
}

func TestARenamingThatNeverWentLiveTakesNoFilesAway(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ship("v1", proven, "data: [uploads]")
	r.get("/write?uploads/photo")
	r.commit("v2 exits", proven, "data: [media]", "renamed_data: {uploads: media}")
	fails(t, r.tryDeploy(nil), fault.Failed)
	testkit.Equal(t, r.get("/read?uploads/photo"), "v1")
	r.ship("v3", proven, "data: [uploads, media]")
	testkit.Equal(t, r.get("/read?uploads/photo")+", "+r.get("/read?media/photo"), "v1, ")
}

func TestAWidenedEntryKeepsItsFilesAndGetsItsSeed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ship("v1", proven, "data: [store/uploads]")
	r.get("/write?store/uploads/photo")
	r.repo.Write(map[string]string{"web/store/seed.json": "seed"})
	r.commit("v2 exits", proven, "data: [store]")
	fails(t, r.tryDeploy(nil), fault.Failed)
	r.ship("v3", proven, "data: [store]")
	testkit.Equal(t, r.get("/read?store/uploads/photo")+" "+r.get("/read?store/seed.json"), "v1 seed")
}

func TestARenamedServiceDoesNotStartOnEmptyData(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ship("v1", proven, "data: [store]")
	r.get("/write?store/photo")
	r.do(watcher.Remove, "web")
	r.repo.Commit("Rename", map[string]string{"shop/part": "v2", "fleet_manifest.yaml": manifestOf(r.entry("shop", r.address, proven, "data: [store]"))})
	r.isRefused("shop would start with an empty store", r.file("data/web/store"), r.file("data/shop/store"))
	testkit.Must(t, os.Rename(r.file("data/web"), r.file("data/shop")))
	testkit.Must(t, r.tryDeploy(nil))
	testkit.Equal(t, r.get("/read?store/photo"), "v1")
}

func TestANewDataDirectoryStartsWithTheRepositorysFiles(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t := r.t
		ship := func(part string, files map[string]string) error {
			r.repo.Write(files)
			commit(part, proven, "data: [storage, db, absent]")
			return r.tryDeploy(nil)
		}
		fails(t, ship("v1 exits", map[string]string{"web/storage/deep/seed.json": "broken", "web/db/.gitkeep": ""}), fault.Failed)
		testkit.Must(t, ship("v2", map[string]string{"web/storage/deep/seed.json": "mended"}))
		testkit.Equal(t, r.get("/read?storage/deep/seed.json"), "mended")
		entries, err := os.ReadDir(r.file("data/web/db"))
		testkit.Equal(t, fmt.Sprint(entries, err), "[] <nil>")
		testkit.Equal(t, r.get("/write?storage/deep/seed.json"), "<nil>")

		// What the service wrote stays, and a directory that is still empty gets its first seed.
		r.repo.Write(map[string]string{"web/storage/more.json": "more", "web/db/first": "first"})
		commit("v3", proven, "data: [storage, db, absent]")
		contains(t, r.why(), "will not see its own", "storage/more.json")
		testkit.Must(t, r.tryDeploy(nil))
		testkit.Equal(t, r.get("/read?storage/deep/seed.json")+" "+r.get("/read?db/first"), "v2 first")

		// One that the service has emptied stays so, and one that was deleted is new.
		testkit.Equal(t, r.get("/delete?db/first"), "<nil>")
		r.do(watcher.Stop, "web")
		testkit.Must(t, os.RemoveAll(r.file("data/web/storage")))
		r.do(watcher.Restart, "web")
		testkit.Equal(t, r.get("/read?db/first")+", "+r.get("/read?storage/more.json"), ", more")
	})
}

func TestAFileIsNotADataDirectory(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.repo.Write(map[string]string{"web/app.db": "rows"})
	r.commit("v1", proven, "data: [app.db]")
	fails(t, r.tryDeploy(nil), fault.Failed, "app.db", "is a file")
}
