package journal

import (
	"bytes"
	"testing"

	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
)

func TestBatchThatEndsInZerosIsReadWhole(t *testing.T) {
	t.Parallel()
	for _, zeros := range []int{0, 1, 64 << 10, 300 << 10} {
		dir, m := memory.New().Directory("log"), marker{1, 2, 3}
		record := append([]byte("head"), make([]byte, zeros)...)
		file := append(logFormat.AppendHeader(nil), sealBatch(appendRecord(beginBatch(nil), record), m, 1)...)
		if err := volume.WriteFile(dir, "file", append(file, make([]byte, 1<<20)...)); err != nil {
			t.Fatal(err)
		}
		data, err := readUsed(dir, "file", m)
		b, found := nextBatch(data, 0, m)
		if _, another := nextBatch(data, b.end, m); err != nil || !found || another || !bytes.Equal(b.records[0], record) {
			t.Fatalf("%d zeros: found %t, another %t: %v", zeros, found, another, err)
		}
		if cap(data) > 2*len(file)+64<<10 {
			t.Fatalf("%d bytes took %d of memory", len(file), cap(data))
		}
	}
}
