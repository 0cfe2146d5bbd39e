//go:build linux

package chaos

import (
	"bytes"
	"math"
	"runtime/pprof"
	"testing"
)

func TestOnlyAFlatSeriesPasses(t *testing.T) {
	for name, c := range map[string]struct {
		resource string
		at       func(seconds float64) float64
		flat     bool
	}{
		"a window that fills early":     {diskUse, func(s float64) float64 { return 20 + min(s, 300) }, true},
		"a collector's sawtooth":        {memory, func(s float64) float64 { return 100 + math.Mod(s, 70) }, true},
		"a window that never closes":    {diskUse, func(s float64) float64 { return 20 + s/10 }, false},
		"a slow leak":                   {memory, func(s float64) float64 { return 100 + s/30 }, false},
		"a slower one that never stops": {memory, func(s float64) float64 { return 100 + s/50 }, false},
		"a goroutine for each fault":    {goroutines, func(s float64) float64 { return 900 + math.Floor(s/30) }, false},
	} {
		s := &Series{Resource: c.resource}
		for seconds := 0.0; seconds <= 1800; seconds += 10 {
			s.add(Point{seconds, c.at(seconds)})
		}
		if err := s.judge(1800); (err == nil) != c.flat {
			t.Errorf("%s: %v", name, err)
		}
	}
	if (&Series{Resource: memory, Points: []Point{{0, 1}, {900, 1}, {1800, 1}}}).judge(1800) == nil {
		t.Error("three samples passed")
	}
	if (&Report{Seconds: 1800, Resources: resources()}).judgeResources() == nil {
		t.Error("a soak without samples passed")
	}
}

func TestGoroutinesAreCounted(t *testing.T) {
	const started = 200
	stop := make(chan struct{})
	defer close(stop)
	for range started {
		go func() { <-stop }()
	}
	var profile bytes.Buffer
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 0); err != nil {
		t.Fatal(err)
	}
	if count, err := countGoroutines(profile.Bytes()); err != nil || count <= started || count > started+20 {
		t.Fatalf("counted %d, %v", count, err)
	}
}
