package duration

import (
	"errors"
	"testing"
	"time"
)

func TestParseTakesGosSpellings(t *testing.T) {
	for _, text := range []string{"0", "+0", "0s", "+5m", "1.000s", "0.125s", ".5h", "1.h", "100us", "3µs", "3μs", "7ns", "500ms", "1h2m3.004s", "720h0m0s"} {
		want, err := time.ParseDuration(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseStrictRefusesZeroAndMisleadingSpellings(t *testing.T) {
	for text, want := range map[string]error{"0": ErrZero, "0 days": ErrZero, "1.000s": ErrUnclear, "+3d": ErrUnclear, "-1h": ErrUnclear, "1M": ErrUnclear, "1.5h": nil} {
		if _, err := ParseStrict(text); !errors.Is(err, want) {
			t.Errorf("%q gave %v; want %v", text, err, want)
		}
	}
}
