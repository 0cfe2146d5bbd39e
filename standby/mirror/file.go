package mirror

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
)

// A takeover sends whatever is not settled, so these two bound its work for each open file.
const (
	settleAfter = 1 << 20
	maxUnsynced = 8 << 20
)

// file is one file of a replica.
type file struct {
	replica *Replica
	path    string
	dir     volume.Editable
	name    string

	mu     sync.Mutex // Held across I/O, except for a sync.
	editor volume.Editor
	synced int64 // Bytes before this are final and durable. Never below settled.
	dirty  bool  // It may have changed since the last sync began.
	failed error // A sync has failed, so later ones prove nothing.
	gone   bool
	tally  *tally // Nil once the file is sealed or rewritten, and if an earlier process wrote it.

	// These change under both mu and the replica's, and may be read under either.
	size    int64
	settled int64    // Bytes before this are covered by sums. Never above size.
	sums    []uint64 // One for each block.
	digest  uint64   // Zero until the file is sealed: complete, and settled to its end.
}

func (f *file) publish(change func()) {
	f.replica.mu.Lock()
	defer f.replica.mu.Unlock()
	change()
}

func (f *file) entryLocked(firstBlock int) *pb.MirrorFile {
	return &pb.MirrorFile{Path: f.path, Settled: f.settled, FirstBlock: uint32(firstBlock), Sums: slices.Clone(f.sums[firstBlock:]), Sealed: f.digest != 0}
}

// sealLocked takes the digest, which stands for the file's path and all of its bytes.
func (f *file) sealLocked() {
	b := binary.LittleEndian.AppendUint64([]byte(f.path), uint64(f.size))
	for _, s := range f.sums {
		b = binary.LittleEndian.AppendUint64(b, s)
	}
	f.digest = sum(b)
}

// editLocked readies the file for a change at offset.
func (f *file) editLocked(offset int64) error {
	if offset < f.tally.written() {
		f.tally = nil
	}
	if offset < f.settled {
		kept := int(offset / blockSize)
		f.publish(func() {
			f.replica.forgetRotLocked(f, kept)
			f.settled, f.sums, f.digest = int64(kept)*blockSize, f.sums[:kept], 0
		})
		if err := f.replica.catalog.retract(f.entryLocked(kept)); err != nil {
			return err
		}
	}
	f.synced, f.dirty = max(f.settled, min(f.synced, offset)), true
	if f.editor != nil {
		return nil
	}
	editor, err := f.dir.Edit(f.name)
	if err == nil {
		f.editor, f.failed = editor, nil
		f.publish(func() { f.digest, f.replica.editing[f.path] = 0, f })
	}
	return err
}

func (f *file) closeLocked() {
	if f.editor != nil {
		_ = f.editor.Close() // Only a sync vouches for anything.
		f.editor = nil
		f.publish(func() { delete(f.replica.editing, f.path) })
	}
}

func (f *file) write(data []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.writeLocked(data, offset)
	f.tally.add(data[:n], offset)
	return n, err
}

func (f *file) writeLocked(data []byte, offset int64) (int, error) {
	if err := f.editLocked(offset); err != nil {
		return 0, err
	}
	n, err := f.editor.WriteAt(data, offset)
	if end := offset + int64(n); n > 0 && end > f.size {
		f.publish(func() { f.size = end })
	}
	return n, err
}

func (f *file) prepare(size int64) error {
	for offset := int64(0); offset < size; offset += blockSize {
		f.mu.Lock()
		_, err := f.writeLocked(zeros[:min(blockSize, size-offset)], offset)
		f.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return f.sync(0)
}

func (f *file) resize(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.editor != nil && size == f.size {
		return nil
	}
	err := f.editLocked(min(size, f.size))
	if err == nil && size != f.size {
		if err = f.editor.Truncate(size); err == nil {
			f.publish(func() { f.size = size })
		}
	}
	return err
}

// sync makes the file durable. Its first final bytes will not change again. It may run beside write.
func (f *file) sync(final int64) error {
	f.mu.Lock()
	editor := f.editor
	f.dirty = false
	f.mu.Unlock()
	if editor == nil {
		return nil
	}
	err := editor.Sync()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed == nil {
		f.failed = err
	}
	if f.failed != nil {
		return f.failed
	}
	if f.synced = max(f.synced, min(final, f.size)); f.synced-f.settled >= settleAfter {
		_ = f.settleLocked(false) // The next attempt, or the scrub, finds the same.
	}
	return nil
}

// overdue reports whether too much before offset is unsynced.
func (f *file) overdue(offset int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return offset-f.synced >= maxUnsynced
}

// unchecked reports whether sealing would take some of the file's checksums from whatever the disk holds now.
func (f *file) unchecked() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.digest == 0 && f.tally == nil
}

// seal syncs, closes and settles a file that is complete, and returns its digest.
func (f *file) seal() (uint64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.closeLocked()
	var err error
	if f.editor == nil {
		err = f.editLocked(f.size)
	}
	if err = errors.Join(err, f.failed); err == nil && f.dirty {
		err = f.editor.Sync()
	}
	if err != nil {
		return 0, err
	}
	// What was written is settled before the zeros behind it, which have to be read.
	if written := f.tally.written(); f.settled < written && written < f.size {
		f.synced = written
		err = f.settleLocked(false)
	}
	if f.synced = f.size; err == nil {
		err = f.settleLocked(true)
	}
	if err != nil {
		return 0, err
	}
	f.tally = nil
	return f.digest, nil
}

// sealAndCheck is seal, and reads back what that has settled without reading.
func (f *file) sealAndCheck() error {
	f.mu.Lock()
	first, end := int(f.settled/blockSize), blocks(f.tally.written())
	f.mu.Unlock()
	_, err := f.seal()
	f.mu.Lock()
	defer f.mu.Unlock()
	for index := first; index < end && err == nil; index++ {
		err = f.checkBlockLocked(index)
	}
	return err
}

// settleLocked takes the checksums of what has been synced since the last time.
func (f *file) settleLocked(seal bool) error {
	if f.gone || f.settled == f.synced && !seal {
		return nil
	}
	first := int(f.settled / blockSize)
	var sums []uint64
	for start := int64(first) * blockSize; start < f.synced; start += blockSize {
		end := min(start+blockSize, f.synced)
		blockSum, known := f.tally.take(end)
		if !known {
			var err error
			if blockSum, err = f.readSumLocked(start, end); err != nil {
				return err
			}
		}
		sums = append(sums, blockSum)
	}
	f.publish(func() {
		if f.settled, f.sums = f.synced, append(f.sums[:first], sums...); seal {
			f.sealLocked()
		}
	})
	f.replica.catalog.add(f.entryLocked(first))
	return nil
}

func (f *file) remove() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closeLocked()
	r := f.replica
	f.publish(func() { delete(r.files, f.path) })
	err := r.catalog.retract(&pb.MirrorFile{Path: f.path, Removed: true})
	if err == nil {
		err = f.dir.Remove(f.name)
	}
	f.gone = err == nil
	f.publish(func() {
		r.forgetRotLocked(f, 0)
		if f.settled, f.sums, f.digest = 0, nil, 0; !f.gone {
			r.files[f.path] = f
		}
	})
	return err
}
