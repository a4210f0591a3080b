package excerpt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const limit = 16 << 10

func repeated(format string) string {
	var out strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&out, format+"\n", i)
	}
	return out.String()
}

func TestEveryFailureOfPytestIsListedBeforeAnyDetail(t *testing.T) {
	b := New(1000)
	for n := range 20 {
		fmt.Fprintf(b, "____ test_%d ____\nE   assert 1 == 2\n", n)
	}
	var want []string
	for n := range 21 {
		fmt.Fprintf(b, "FAILED a.py::test_%d - assert 1 == 2\n", n)
		want = append(want, fmt.Sprintf("%d| FAILED a.py::test_%d - assert 1 == 2", 41+n, n))
	}
	if got := b.Failures(); !slices.Equal(got, append(want[:20], "and 1 more such lines")) {
		t.Errorf("the failures are %q", got)
	}
}

func TestAFailureAmongPassesIsKept(t *testing.T) {
	for runner, c := range map[string]struct{ pass, failure string }{
		"go":          {"ok  \texample.com/shop/p%d\t0.01s", "--- FAIL: TestRefund (0.00s)\n    refund_test.go:9: got 2, want 3\nFAIL\nFAIL\texample.com/shop\t0.01s"},
		"go -v":       {"--- PASS: TestError%d/FAILED (0.00s)", "    refund_test.go:9: got 2\n        want 3\n--- FAIL: TestRefund (0.00s)"},
		"go build":    {"ok  \texample.com/shop/p%d\t0.01s", "# example.com/shop\n./refund.go:3:9: undefined: total\nFAIL\texample.com/shop [build failed]"},
		"pytest":      {"test_shop.py::test_n[%d] PASSED  [ 50%%]", "test_shop.py::test_refund FAILED  [ 50%]"},
		"its report":  {"test_shop.py:%d warned", "_____ test_refund _____\n\n    def test_refund():\n>       assert 2 == 3\nE       assert 2 == 3"},
		"unittest":    {"test_%d (shop.T) ... ok", "ERROR: test_refund (shop.T.test_refund)\nTraceback (most recent call last):\nKeyError: 3"},
		"jest":        {"PASS src/n%d.test.js\n  ● Console", "  ● shop › refunds\n\n    Expected: 3\n    Received: 2"},
		"vitest":      {" ✓ shop.test.js > case %d 0ms", " × shop.test.js > refunds 5ms\n   → expected 2 to be 3"},
		"cargo":       {"test tests::n%d ... ok", "test tests::refund ... FAILED"},
		"TAP":         {"not ok %d - later # TODO", "not ok 1001 - refunds\n  ---\n  expected: 3\n  ..."},
		"mocha":       {"    ✔ case number %d", "  1) shop\n       refunds:\n     AssertionError: 2 == 3"},
		"maven":       {"[INFO] Running shop.N%dTest", "[ERROR] shop.RefundTest.refunds -- Time elapsed: 0.01 s <<< FAILURE!"},
		"noisy":       {"error: retry %d, as the test expects", "--- FAIL: TestRefund (0.00s)\n    refund_test.go:9: got 2, want 3"},
		"logs FAILED": {"payment %d FAILED, as it should\n--- PASS: TestPay", "--- FAIL: TestRefund (0.00s)\n    refund_test.go:9: got 2, want 3"},
		"logs panics": {"panic: number %d\n1) recovered", "test_shop.py::test_refund FAILED  [ 50%]"},
		"a panic":     {"ok  \texample.com/shop/p%d\t0.01s", "panic: no refund\n\ngoroutine 1 [running]:"},
		"turbo":       {"web:test: ✓ case %d", "web:test: ✕ refunds (2 ms)\nweb:test: Expected: 3"},
		"compose":     {"web-1  | ok %d - pays", "web-1  | not ok 1001 - refunds"},
		"lower case":  {"case %d: passed", "refunds: failed\nwanted 3"},
		"compiler":    {"compiling module %d", "src/refund.c:3:9: error: unknown type\n    3 | money total;"},
	} {
		text := repeated(c.pass) + c.failure + "\n" + repeated(c.pass)
		b := New(limit)
		for i := 0; i < len(text); i += 7 {
			_, _ = b.Write([]byte(text[i:min(i+7, len(text))]))
		}
		got := b.String()
		if !strings.Contains(got, c.failure) || !strings.Contains(got, text[:1000]) || !strings.HasSuffix(got, text[len(text)-1000:]) || len(got) > limit+100 {
			t.Errorf("%s: %d bytes that begin:\n%.1000s", runner, len(got), got)
		}
		if again := Of(got, limit/2); !strings.Contains(again, c.failure) {
			t.Errorf("%s: cut again, it begins:\n%.1000s", runner, again)
		}
	}
}

func TestWhatAGoSubtestLoggedLongBeforeItsVerdictIsKept(t *testing.T) {
	logs, passes := repeated("=== RUN   TestShop/n%d\n    shop_test.go:5: hello"), repeated("    --- PASS: TestShop/n%d (0.00s)")
	got := Of(logs+"=== RUN   TestShop/refund\n    shop_test.go:9: got 2, want 3\n"+logs+passes+"    --- FAIL: TestShop/refund (0.00s)\n"+passes, limit)
	if !strings.Contains(got, "got 2, want 3") || !strings.Contains(got, "--- FAIL: TestShop/refund") {
		t.Errorf("got:\n%s", got)
	}
}

func TestManyFailuresAndLongLinesStayWithinTheLimit(t *testing.T) {
	got := Of(repeated("--- FAIL: Test%d\n    a_test.go:1: "+strings.Repeat("é", 5000)), limit)
	if len(got) > limit+100 || !utf8.ValidString(got) || !strings.Contains(got, "--- FAIL: Test100\n") || !strings.Contains(got, "Test1\n    a_test.go:1: é") {
		t.Errorf("%d bytes:\n%s", len(got), got)
	}
}

func TestOutputThatFitsIsKeptWhole(t *testing.T) {
	text := repeated("ok %d") + "not ok 1\n" + repeated("ok %d")
	if got := Of(text, limit); got != text {
		t.Errorf("got:\n%s", got)
	}
}
