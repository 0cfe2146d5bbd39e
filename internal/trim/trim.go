// Package trim gives a process's spare memory back to the system after a burst, such as a takeover or a snapshot.
// Go sizes the heap by what its last collection found, which is usually a burst's peak, and a calm process would not
// collect again for up to two minutes.
package trim

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/understudy/understudy/internal/wake"
)

const (
	interval = 5 * time.Second
	// A process that allocates more than this in an interval is busy, and would only take the memory back.
	calmAllocation = 32 << 20
)

// WhenCalm trims until ctx ends.
func WhenCalm(ctx context.Context) {
	for t := new(trimmer); wake.Wait(ctx, nil, interval); {
		t.step()
	}
}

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
