package overview

import (
	"bufio"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// browser is a headless Chromium with one tab. It speaks the DevTools protocol over two pipes, so it opens no port.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int
	// requests and complaints are what the page has asked for, and what the browser has logged, since the page was opened.
	requests, complaints []string
	loaded               bool
}

type params map[string]any

// message is a reply or an event.
type message struct {
	ID     int
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct{ Message string }
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	testkit.Long(t)
	program, home := testkit.Need(t, "chromium"), t.TempDir()
	chromium := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+filepath.Join(home, "profile"),
		"--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars", "--disable-lcd-text", "--no-first-run", "--disable-extensions", "--disable-crash-reporter",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND")
	if os.Geteuid() == 0 {
		chromium.Args = append(chromium.Args, "--no-sandbox") // It does not start as root otherwise.
	}
	theirCommands, commands, err := os.Pipe()
	testkit.Must(t, err)
	replies, theirReplies, err := os.Pipe()
	testkit.Must(t, err)
	// Wait returns only when all of its processes have closed this output, so none still writes to the profile.
	var output strings.Builder
	chromium.Stdout, chromium.Stderr, chromium.WaitDelay = &output, &output, testkit.Timeout
	chromium.ExtraFiles, chromium.Env = []*os.File{theirCommands, theirReplies}, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	testkit.Must(t, chromium.Start())
	testkit.Must(t, theirCommands.Close())
	testkit.Must(t, theirReplies.Close())
	t.Cleanup(func() {
		defer replies.Close()
		defer time.AfterFunc(testkit.Timeout, func() { _ = chromium.Process.Kill() }).Stop()
		_ = commands.Close() // That tells it to exit.
		if err := chromium.Wait(); t.Failed() {
			t.Logf("Chromium ended with %v, and printed:\n%s", err, &output)
		}
	})

	b := &browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	tab := call[struct{ TargetID string }](b, "Target.createTarget", params{"url": "about:blank"})
	b.session = call[struct{ SessionID string }](b, "Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}).SessionID
	for _, domain := range []string{"Page", "Network", "Log", "Runtime"} {
		b.do(domain+".enable", params{})
	}
	return b
}

// run is t.Run for tests that take turns with the one browser.
func (b *browser) run(name string, test func(t *testing.T)) {
	parent := b.t
	defer func() { b.t = parent }()
	parent.Run(name, func(t *testing.T) {
		b.t = t
		test(t)
	})
}

func (b *browser) do(method string, with params) json.RawMessage {
	b.t.Helper()
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params"`
	}{b.lastID, b.session, method, with})
	testkit.Must(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	testkit.Must(b.t, err)
	for {
		reply := b.receive()
		switch {
		case reply.ID != b.lastID:
		case reply.Error != nil:
			b.t.Fatalf("%s: %s", method, reply.Error.Message)
		default:
			return reply.Result
		}
	}
}

func call[T any](b *browser, method string, with params) (result T) {
	b.t.Helper()
	testkit.Must(b.t, json.Unmarshal(b.do(method, with), &result))
	return result
}

func (b *browser) receive() (m message) {
	b.t.Helper()
	testkit.Must(b.t, b.replies.SetReadDeadline(time.Now().Add(testkit.Timeout)))
	data, err := b.reader.ReadBytes(0)
	testkit.Must(b.t, err)
	testkit.Must(b.t, json.Unmarshal(data[:len(data)-1], &m))
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Log.entryAdded", "Runtime.exceptionThrown":
		b.complaints = append(b.complaints, string(m.Params))
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		testkit.Must(b.t, json.Unmarshal(m.Params, &sent))
		b.requests = append(b.requests, sent.Request.URL)
	}
	return m
}

// display is how a page is looked at.
type display struct {
	width, height int
	dark          bool
	noScript      bool
}

var (
	desktop = display{width: 1200, height: 900}
	phone   = display{width: 360, height: 740}
)

// open writes the page to a file, loads it, and gives its address.
func (b *browser) open(o Overview, on display) string {
	b.t.Helper()
	var html strings.Builder
	testkit.Must(b.t, o.writePage(&html, time.UTC))
	file := url.URL{Scheme: "file", Path: filepath.Join(b.t.TempDir(), "fleet.html")}
	testkit.WriteFile(b.t, file.Path, html.String())

	b.showOn(on)
	b.do("Emulation.setScriptExecutionDisabled", params{"value": on.noScript})
	b.requests, b.complaints, b.loaded = nil, nil, false
	b.do("Page.navigate", params{"url": file.String()})
	// The blank tab's own load may be reported late.
	for !b.loaded || evaluate[string](b, "document.readyState + location.protocol") != "completefile:" {
		b.receive()
	}
	return file.String()
}

func (b *browser) showOn(on display) {
	scheme := "light"
	if on.dark {
		scheme = "dark"
	}
	b.do("Emulation.setDeviceMetricsOverride", params{"width": on.width, "height": on.height, "deviceScaleFactor": 1, "mobile": on.width < 600})
	b.do("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
}

// evaluate gives the value of a JavaScript expression, or of the promise that it makes.
func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	reply := call[struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}](b, "Runtime.evaluate", params{"expression": expression, "returnByValue": true, "awaitPromise": true})
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// visible gives the text of each element that fits the selector and is shown.
func (b *browser) visible(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll(`"+selector+"`)].filter(e => e.getClientRects().length > 0).map(e => e.textContent.trim())")
}

func (b *browser) click(selector string) {
	b.t.Helper()
	evaluate[bool](b, "document.querySelector(`"+selector+"`).click()")
}

// press sends a key to whatever has the focus.
func (b *browser) press(key string) {
	b.do("Input.dispatchKeyEvent", params{"type": "keyDown", "key": key, "text": key})
	b.do("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key})
}

// filter types over what the filter holds.
func (b *browser) filter(text string) {
	b.t.Helper()
	evaluate[bool](b, "{ const field = document.querySelector('#filter input'); field.focus(); field.select() }")
	b.do("Input.insertText", params{"text": text})
}

// screenshot gives a PNG of the page, down to the bottom of an element.
func (b *browser) screenshot(downTo string, margin int) []byte {
	b.t.Helper()
	size := evaluate[[2]float64](b, "[innerWidth, scrollY + document.querySelector(`"+downTo+"`).getBoundingClientRect().bottom]")
	clip := params{"x": 0, "y": 0, "width": size[0], "height": int(size[1]) + margin, "scale": 1}
	return call[struct{ Data []byte }](b, "Page.captureScreenshot", params{"clip": clip, "captureBeyondViewport": true}).Data
}
