package mirror

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"

	pb "github.com/understudy/understudy/proto"
)

const (
	// repairsAtOnce bounds the blocks that one message asks for.
	repairsAtOnce = 8
	// mendRounds is how often a read asks for a block. The last of an open file may have grown by the time it arrives.
	mendRounds = 3
)

// Settle takes the checksums of what has been synced to open files, so that the scrub and a takeover can check it.
func (r *Replica) Settle() { r.whileOpen(r.settleOpenFiles) }

func (r *Replica) settleOpenFiles() {
	for _, f := range r.sorted(r.editing) {
		f.mu.Lock()
		_ = f.settleLocked(false) // Damage has been noted, and anything else is tried again.
		f.mu.Unlock()
	}
}

// Scrub reads every settled block once, and notes for repair those that fail their checksum.
// It yields the size of each block and its damage, if any, so the caller sets the pace.
func (r *Replica) Scrub() iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for _, f := range r.sorted(r.files) {
			for index := 0; ; index++ {
				var size int64
				var err error
				r.whileOpen(func() {
					f.mu.Lock()
					defer f.mu.Unlock()
					if index < len(f.sums) && r.find(f.path) == f {
						size, err = min(blockSize, f.settled-int64(index)*blockSize), f.checkBlockLocked(index)
					}
				})
				if size == 0 {
					break
				}
				if !yield(int(size), err) {
					return
				}
			}
		}
	}
}

// Damage counts the blocks that wait for repair, and those that have had it. It touches no disk.
func (r *Replica) Damage() (damaged, repaired uint64) {
	return uint64(r.damaged.Load()), uint64(r.repaired.Load())
}

func (r *Replica) forgetRotLocked(f *file, fromIndex int) {
	maps.DeleteFunc(r.rotten, func(b block, _ bool) bool { return b.file == f && b.index >= fromIndex })
	r.damaged.Store(int64(len(r.rotten)))
}

// fetches asks for some of the damaged blocks. They take turns, since nobody may have the first ones.
func (r *Replica) fetches() []*pb.MirrorOperation {
	r.mu.Lock()
	defer r.mu.Unlock()
	rotten := slices.SortedFunc(maps.Keys(r.rotten), func(a, b block) int { return cmp.Or(byPath(a.file, b.file), a.index-b.index) })
	var requests []*pb.MirrorOperation
	for range min(len(rotten), repairsAtOnce) {
		r.turn++
		requests = append(requests, rotten[r.turn%len(rotten)].fetchLocked())
	}
	return requests
}

// fetchLocked needs the file's mutex or the replica's.
func (b block) fetchLocked() *pb.MirrorOperation {
	start := int64(b.index) * blockSize
	return &pb.MirrorOperation{
		Verb: pb.MirrorVerb_MIRROR_VERB_FETCH, Path: b.file.path, Offset: start, Length: min(blockSize, b.file.settled-start), Sum: b.file.sums[b.index],
	}
}

// mend checks part of a file, and waits while the in-sync copies are asked for each block that is damaged.
func (o *Owner) mend(f *file, offset, length int64) error {
	for index, round := int(max(offset, 0)/blockSize), 0; int64(index)*blockSize-offset < length; {
		var fetch *pb.MirrorOperation
		var within bool
		err := o.session.do(func(*Replica) error {
			fetch, within = f.check(index)
			return nil
		})
		switch {
		case err != nil || !within:
			return err
		case fetch == nil || round == mendRounds:
			index, round = index+1, 0
			continue
		}
		round++
		o.mu.Lock()
		o.broadcastLocked(fetch)
		mark := o.markLocked()
		o.mu.Unlock()
		if err := o.await(func() bool { return o.passedLocked(mark) }); err != nil {
			return err
		}
	}
	return nil
}

// check reads a block, and returns the fetch for it if it is damaged. within is false past what has been synced.
func (f *file) check(index int) (fetch *pb.MirrorOperation, within bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.settleLocked(false) // Damage has been noted, and is found again below.
	if index >= len(f.sums) {
		return nil, false
	}
	if f.checkBlockLocked(index) != nil {
		return block{f, index}.fetchLocked(), true
	}
	return nil, true
}

// repair carries out a fetch or a mend from another copy. It returns the mend that answers a fetch, if it has the block.
func (r *Replica) repair(op *pb.MirrorOperation) (*pb.MirrorOperation, error) {
	f := r.find(op.GetPath())
	if f == nil || op.GetOffset() < 0 || op.GetOffset()%blockSize != 0 || op.GetLength() < 0 || op.GetLength() > blockSize {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	b := block{f, int(op.GetOffset() / blockSize)}
	r.mu.Lock()
	rotten := r.rotten[b]
	r.mu.Unlock()
	if op.GetVerb() == pb.MirrorVerb_MIRROR_VERB_MEND && rotten && sum(op.GetData()) == f.sums[b.index] {
		return nil, r.mendLocked(b, op.GetData())
	}
	if op.GetVerb() == pb.MirrorVerb_MIRROR_VERB_FETCH && !rotten {
		if data, err := f.read(new(buffer), op.GetOffset(), op.GetLength()); err == nil && sum(data) == op.GetSum() {
			return &pb.MirrorOperation{Verb: pb.MirrorVerb_MIRROR_VERB_MEND, Path: f.path, Offset: op.GetOffset(), Data: data}, nil
		}
	}
	return nil, nil
}

func (r *Replica) mendLocked(b block, data []byte) error {
	editor, err := b.file.dir.Edit(b.file.name)
	if err != nil {
		return err
	}
	if _, err = editor.WriteAt(data, int64(b.index)*blockSize); err == nil {
		err = editor.Sync()
	}
	if err = errors.Join(err, editor.Close()); err == nil {
		b.file.publish(func() {
			delete(r.rotten, b)
			r.damaged.Store(int64(len(r.rotten)))
			r.repaired.Add(1)
		})
	}
	return err
}
