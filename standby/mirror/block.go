package mirror

import (
	"errors"
	"io"
	"sync"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

// block is a part of a file that has its own checksum.
type block struct {
	file  *file
	index int
}

// buffer holds one block. A takeover reads megabytes that it only compares, and a scrub the whole copy, so they are reused.
type buffer [blockSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func borrowBuffer() *buffer {
	b, _ := buffers.Get().(*buffer)
	return b
}

func (b *buffer) giveBack() { buffers.Put(b) }

// readSumLocked reads a block up to end, and returns its checksum.
func (f *file) readSumLocked(start, end int64) (uint64, error) {
	b := borrowBuffer()
	defer b.giveBack()
	index := int(start / blockSize)
	data, err := f.read(b, start, end-start)
	if err != nil {
		return 0, err
	}
	// A new checksum must not cover up damage that the old one shows.
	if start < f.settled && sum(data[:f.settled-start]) != f.sums[index] {
		return 0, f.rotLocked(index)
	}
	return sum(data), nil
}

// read returns length bytes at offset, in b, with zeros for those that cannot be read.
func (f *file) read(b *buffer, offset, length int64) ([]byte, error) {
	data, n := b[:length], 0
	reader, err := f.dir.Open(f.name)
	if err == nil {
		n, err = reader.ReadAt(data, offset)
		_ = reader.Close()
	}
	if n == len(data) {
		return data, nil
	}
	clear(data[n:])
	return data, errors.Join(err, io.ErrUnexpectedEOF)
}

// readBlockLocked returns a block, up to end, and checks the part that is settled.
func (f *file) readBlockLocked(b *buffer, index int, end int64) ([]byte, error) {
	start := int64(index) * blockSize
	data, err := f.read(b, start, min(blockSize, max(end, f.settled)-start))
	if start < f.settled && (err != nil || sum(data[:min(blockSize, f.settled-start)]) != f.sums[index]) {
		err = f.rotLocked(index)
	}
	return data, err
}

// checkBlockLocked reads what is settled of a block.
func (f *file) checkBlockLocked(index int) error {
	b := borrowBuffer()
	defer b.giveBack()
	_, err := f.readBlockLocked(b, index, 0)
	return err
}

// rotLocked notes a block for repair.
func (f *file) rotLocked(index int) error {
	f.publish(func() {
		f.replica.rotten[block{f, index}] = true
		f.replica.damaged.Store(int64(len(f.replica.rotten)))
	})
	return &frame.DamageError{File: volume.Path(f.dir, f.name), Offset: int64(index) * blockSize, Reason: "it is not what was written"}
}
