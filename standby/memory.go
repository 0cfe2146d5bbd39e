package standby

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/understudy/understudy/internal/units"
)

// gcPercent trades memory for speed. The live heap is small and bounded, so collecting at Go's default pace would mostly waste time.
const gcPercent = 200

// LimitMemory tunes the collector to a worker's memory limit, and returns that limit: the configured one, else
// its cgroup's, else zero.
func LimitMemory(configured units.Size) units.Size {
	debug.SetGCPercent(gcPercent)
	if configured == 0 {
		if limit, err := memlimit.FromCgroup(); err == nil && limit < math.MaxInt64 {
			configured = units.Size(limit)
		}
	}
	if configured > 0 {
		debug.SetMemoryLimit(int64(configured) / 10 * 9)
	}
	return configured
}
