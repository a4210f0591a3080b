package overview

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which to save pictures of the page. Its overview.png is the one in docs")

func TestThePageInChromium(t *testing.T) {
	b := startBrowser(t)
	for _, fleet := range []struct {
		name     string
		overview Overview
	}{
		{"3", household().build()}, {"12", studio().build()}, {"1000", estate().build()}, {"hostile", hostile().build()}, {"alone", newExample("laptop").build()},
		{"halted", halted(hour, crashed()).build()}, {"rollout", largeRollout().build()},
	} {
		b.run("fits every screen: "+fleet.name, func(t *testing.T) { fitsEveryScreen(t, b, fleet.name, fleet.overview) })
	}
	b.run("is whole without a script", func(t *testing.T) { isWholeWithoutAScript(t, b) })
	b.run("shows bad text as text", func(t *testing.T) { showsBadTextAsText(t, b) })
	b.run("forbids requests and other scripts", func(t *testing.T) { forbidsRequests(t, b) })
	b.run("filters three machines", func(t *testing.T) { filtersThree(t, b) })
	b.run("filters a thousand machines", func(t *testing.T) { filtersAThousand(t, b) })
	b.run("shows rollouts", func(t *testing.T) { showsRollouts(t, b) })
	if *screenshots != "" {
		b.open(studio().build(), desktop)
		save(t, "overview.png", b.screenshot("#timeline .legend", 10))
	}
}

func save(t *testing.T, name string, picture []byte) {
	t.Helper()
	testkit.Must(t, os.WriteFile(filepath.Join(*screenshots, name), picture, 0o644))
}

func fitsEveryScreen(t *testing.T, b *browser, name string, o Overview) {
	address := b.open(o, desktop)
	testkit.DeepEqual(t, b.visible("h1"), []string{o.Headline()})
	for _, on := range []display{desktop, {width: 768, height: 1024}, phone, {width: 320, height: 568}} {
		var colours []string
		for _, theme := range []string{"light", "dark"} {
			on.dark = theme == "dark"
			b.showOn(on)
			if width := evaluate[int](b, "document.documentElement.scrollWidth"); width > on.width {
				t.Errorf("the page is %d pixels wide on a screen of %d", width, on.width)
			}
			colours = append(colours, evaluate[[]string](b, "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]")...)
			if *screenshots != "" {
				save(t, fmt.Sprintf("%s-%dpx-%s.png", name, on.width, theme), b.screenshot("footer", 24))
			}
		}
		if len(distinct(colours)) != 4 {
			t.Errorf("light and dark share colours: %q", colours)
		}
	}
	testkit.DeepEqual(t, b.requests, []string{address})
	testkit.DeepEqual(t, b.complaints, nil)
}

func isWholeWithoutAScript(t *testing.T, b *browser) {
	on := phone
	on.noScript = true
	b.open(estate().build(), on)
	testkit.Equal(t, len(b.visible("#machines tbody tr")), 1000)
	testkit.Equal(t, len(b.visible("#groups li")), 2)
	testkit.Equal(t, len(b.visible("#filter, button")), 0)
	testkit.Equal(t, evaluate[int](b, "document.documentElement.scrollWidth"), on.width)

	testkit.Equal(t, len(b.visible("#chart-1")), 1)
	b.click(`label[for="span-2"]`)
	testkit.Equal(t, len(b.visible("#chart-1")), 0)
	if marks := len(b.visible("#chart-2 g")); marks == 0 || marks > maxLanes*columns {
		t.Errorf("the week has %d marks", marks)
	}
}

func showsBadTextAsText(t *testing.T, b *browser) {
	address := b.open(hostile().build(), desktop)
	testkit.Equal(t, evaluate[string](b, "typeof ran"), "undefined")
	testkit.Equal(t, evaluate[int](b, "document.querySelectorAll('img, [onerror], script').length"), 1)
	for _, place := range []string{"#attention li", ".map", "#groups li", ".lanes", "#timeline li", "tbody th", ".tag", ".service"} {
		if !slices.ContainsFunc(b.visible(place), func(text string) bool { return strings.Contains(text, markup) }) {
			t.Errorf("%s does not show the markup as text: %q", place, b.visible(place))
		}
	}
	b.filter(markup)
	testkit.Equal(t, len(b.visible("tbody tr")), 1)
	testkit.DeepEqual(t, b.requests, []string{address})
	testkit.DeepEqual(t, b.complaints, nil)
}

// forbidsRequests shows that the policy would hold even if markup did get into the page.
func forbidsRequests(t *testing.T, b *browser) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the page asked for %s", r.URL) }))
	defer server.Close()
	b.open(household().build(), desktop)
	blocked := evaluate[[]string](b, fmt.Sprintf(`new Promise(done => {
		const blocked = new Set();
		document.addEventListener("securitypolicyviolation", e => blocked.add(e.effectiveDirective).size === 4 && done([...blocked].sort()));
		document.body.insertAdjacentHTML("beforeend", '<img src="%[1]s/image"><link rel="stylesheet" href="%[1]s/style">');
		document.body.append(Object.assign(document.createElement("script"), {text: "ran = 1"}));
		fetch("%[1]s/fetch").catch(() => {});
	})`, server.URL))
	testkit.DeepEqual(t, blocked, []string{"connect-src", "img-src", "script-src-elem", "style-src-elem"})
	testkit.Equal(t, evaluate[string](b, "typeof ran"), "undefined")
}

func filtersThree(t *testing.T, b *browser) {
	b.open(household().build(), phone)
	testkit.DeepEqual(t, b.visible("tbody th b"), []string{"laptop", "desktop", "nas"})
	for _, key := range []string{"/", "G", "p"} {
		b.press(key)
	}
	testkit.Equal(t, evaluate[string](b, "document.activeElement.value"), "Gp")
	testkit.DeepEqual(t, b.visible("tbody th b"), []string{"desktop"})
	testkit.DeepEqual(t, b.visible("#timeline li b"), []string{"run render", "run render"})
	testkit.Equal(t, len(b.visible(".chart g")), 2)
	testkit.DeepEqual(t, b.visible("output"), []string{"1 of 3 machines"})

	b.filter("tag:gp")
	testkit.DeepEqual(t, b.visible(".none"), []string{"No job or release matches.", "No machine matches."})
	b.click(`.map [data-name="nas"]`)
	testkit.DeepEqual(t, b.visible("tbody th b"), []string{"nas"})
	b.click(`.map [data-name="nas"]`)
	testkit.Equal(t, len(b.visible("tbody tr")), 3)
}

func filtersAThousand(t *testing.T, b *browser) {
	b.open(estate().build(), desktop)
	testkit.Equal(t, len(b.visible("tbody tr")), 25)
	for len(b.visible("#machines .more")) > 0 {
		b.click("#machines .more")
	}
	testkit.Equal(t, len(b.visible("tbody tr")), 1000)

	b.filter("tag:kiosk")
	testkit.DeepEqual(t, b.visible("output"), []string{"300 of 1,000 machines"})
	testkit.DeepEqual(t, b.visible("#groups li > div:first-child b"), []string{"run update-menu"})
	testkit.DeepEqual(t, b.visible("#timeline li b"), []string{"run update-menu"})
	testkit.Equal(t, len(b.visible(".map > :not(.out)")), 300)

	b.click(`#filter button[value="overdue"]`)
	testkit.Equal(t, len(b.visible("tbody tr")), 23)
	b.click(`#filter button[value="overdue"]`)

	// One word fits the job, and the other one of its machines.
	b.filter("rotate web-201")
	testkit.DeepEqual(t, b.visible("#timeline li b"), []string{"run rotate-logs"})
	testkit.Equal(t, len(b.visible(".chart g")), 1)
	testkit.Equal(t, len(b.visible(".chart .cross")), 1)
	testkit.DeepEqual(t, b.complaints, nil)
}
