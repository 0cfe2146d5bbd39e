//go:build linux

package chaos

import (
	"fmt"
	"slices"

	"github.com/understudy/understudy/internal/bench"
)

// Point is a value at a time, in seconds from the start of the load.
type Point struct{ At, Value float64 }

// Series is one resource of one kind of process.
type Series struct {
	Resource, Of string
	Points       []Point
	// Middle and Last are the medians of those thirds of the run, and Limit is what Last may be.
	Middle, Last, Limit float64
}

// growth says by what share, and how much more, a resource may grow between two thirds of a run.
// A third has about 20 faults, so a count fails on a leak of one for each.
var growth = map[string]struct{ share, plus float64 }{
	memory: {0.10, 2}, diskUse: {0.05, 2}, goroutines: {0, 10}, descriptors: {0, 10},
}

func (s *Series) add(p Point) { s.Points = append(s.Points, p) }

// parts cuts the values into n spans of time.
func (s *Series) parts(n int, seconds float64) [][]float64 {
	parts := make([][]float64, n)
	for _, p := range s.Points {
		i := min(int(float64(n)*p.At/seconds), n-1)
		parts[i] = append(parts[i], p.Value)
	}
	return parts
}

func (s *Series) limit(from float64) float64 {
	return from*(1+growth[s.Resource].share) + growth[s.Resource].plus
}

// judge compares the last third of a run with the middle one. The first is for caches and windows to fill.
// A series that rises in every sixth of those two gets the same allowance for all four, which catches a slower leak.
func (s *Series) judge(seconds float64) error {
	var sixths []float64
	for _, part := range s.parts(6, seconds)[2:] {
		if len(part) < 3 {
			return fmt.Errorf("too few samples of the %s of the %s", s.Resource, s.Of)
		}
		sixths = append(sixths, bench.Median(part))
	}
	thirds := s.parts(3, seconds)
	s.Middle, s.Last = bench.Median(thirds[1]), bench.Median(thirds[2])
	switch s.Limit = s.limit(s.Middle); {
	case s.Last > s.Limit:
		return fmt.Errorf("the %s of the %s grew from %.1f to %.1f", s.Resource, s.Of, s.Middle, s.Last)
	case slices.IsSorted(sixths) && sixths[3] > s.limit(sixths[0]):
		return fmt.Errorf("the %s of the %s grew steadily: %.1f", s.Resource, s.Of, sixths)
	}
	return nil
}
