package trim

import (
	"runtime"
	"sync"
	"testing"
)

func TestABurstIsGivenBackOnceTheProcessIsCalm(t *testing.T) {
	const burst = 4 * calmAllocation
	var trim trimmer
	trim.step()
	trim.step()
	_, before := readMemory()

	var pool sync.Pool
	pool.Put(new([burst]byte))
	trim.step()
	if _, held := readMemory(); held < burst {
		t.Fatalf("a busy process was cut to %d bytes", held)
	}
	trim.step()
	if _, held := readMemory(); held > before+burst/4 {
		t.Fatalf("it holds %d bytes, and held %d before the burst", held, before)
	}

	var earlier, later runtime.MemStats
	runtime.ReadMemStats(&earlier)
	trim.step()
	if runtime.ReadMemStats(&later); later.NumForcedGC != earlier.NumForcedGC {
		t.Fatal("it collected with nothing to gain")
	}
	runtime.KeepAlive(&pool)
}
