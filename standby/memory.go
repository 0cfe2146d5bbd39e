package standby

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/understudy/understudy/internal/units"
	"github.com/understudy/understudy/internal/wake"
)

// gcPercent trades memory for speed. The live heap is small and bounded, so collecting at Go's default pace would mostly waste time.
const gcPercent = 200

const (
	trimInterval = 5 * time.Second
	// A process that allocates more than this in an interval is busy, and would only take the memory back.
	calmAllocation = 32 << 20
)

// LimitMemory tunes the collector to a worker's memory limit, and returns that limit: the configured one, else
// its cgroup's, else zero. Until ctx ends, it gives spare memory back whenever the process is calm.
func LimitMemory(ctx context.Context, configured units.Size) units.Size {
	debug.SetGCPercent(gcPercent)
	go func() {
		for t := new(trimmer); wake.Wait(ctx, nil, trimInterval); {
			t.step()
		}
	}()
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

// trimmer undoes a burst, such as a takeover. Go sizes the heap by what its last collection found, which is usually the
// burst's peak, and a calm process would not collect again for up to two minutes.
type trimmer struct {
	allocated uint64 // In all, as of the last step.
	kept      uint64 // The least that the process has held since the last trim.
}

func (t *trimmer) step() {
	allocated, held := readMemory()
	calm := allocated-t.allocated < calmAllocation
	// A collection costs in proportion to what is kept, so it waits until it can gain a share of that.
	if calm && held > t.kept+t.kept/4 {
		runtime.GC() // Pools give their buffers up at the second collection.
		debug.FreeOSMemory()
		allocated, t.kept = readMemory()
	}
	t.allocated, t.kept = allocated, min(t.kept, held)
}

// readMemory returns the bytes that the process has ever allocated, and those that it has not given back to the system.
func readMemory() (allocated, held uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
}
