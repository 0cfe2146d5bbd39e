package mirror

import (
	"maps"
	"slices"
	"time"

	"github.com/understudy/understudy/node/frame"
	pb "github.com/understudy/understudy/proto"
)

const (
	// catchUpWindow is how far a catch-up runs ahead of the copy. It is small, so that the copy's answers stay prompt.
	catchUpWindow = 4 << 20
	// mendWait is how long a damaged block may wait for repair before it is sent as it is. The repositories' own
	// checksums then report it, and the rest of the volume still gets its copy.
	mendWait = 2 * time.Second
)

// transfer makes one of a copy's files match the owner's, from its start to its end.
type transfer struct {
	path   string
	theirs *pb.MirrorFile // Nil if the copy has no such file.
	size   int64          // For progress only.

	next    int           // The first block that is not known to match.
	counted int64         // How much of size is in the link's done.
	giveUp  time.Duration // When a damaged block stops waiting. Zero if none has.
	rotten  bool          // A damaged block was sent.
}

// compare lists what differs, given the answer to a hello. Files to remove come first, to make room.
func (o *Owner) compare(answer *pb.MirrorAnswer) []*transfer {
	if len(answer.GetBuckets()) == 0 {
		return nil
	}
	theirs := map[string]*pb.MirrorFile{}
	for _, f := range answer.GetFiles() {
		theirs[f.GetPath()] = f
	}
	var removals, transfers []*transfer
	for _, f := range o.replica.inBuckets(answer.GetBuckets()) {
		their := theirs[f.path]
		delete(theirs, f.path)
		f.publish(func() {
			if f.digest == 0 || f.digest != their.GetDigest() {
				transfers = append(transfers, &transfer{path: f.path, theirs: their, size: f.size})
			}
		})
	}
	for _, path := range slices.Sorted(maps.Keys(theirs)) {
		removals = append(removals, &transfer{path: path})
	}
	return append(removals, transfers...)
}

// CatchUp queues one more block that the copy lacks, and reports whether it has done anything.
func (l *Link) CatchUp() bool {
	o := l.owner
	t := l.nextTransfer()
	if t == nil {
		return false
	}
	defer o.lockPath(t.path)()
	o.mu.Lock()
	w, live, now := o.writers[t.path], l.live[t.path], o.clock
	o.mu.Unlock()

	var ops []*pb.MirrorOperation
	finished := live
	err := o.session.do(func(r *Replica) (err error) {
		if !live {
			ops, finished, err = t.step(r.find(t.path), w, now)
		}
		return err
	})
	if err != nil {
		l.End(err)
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if l.err != nil || len(ops) == 0 && !finished {
		return false
	}
	reached := min(int64(t.next)*blockSize, t.size)
	if finished {
		if l.transfers, reached = l.transfers[1:], t.size; w != nil {
			l.live[t.path] = true
		}
	}
	l.done, t.counted = l.done+reached-t.counted, reached
	for _, op := range ops {
		l.sendLocked(op)
		if !l.urgentLocked() {
			o.budget -= cost(op)
		}
	}
	if l.urgentLocked() {
		o.rescued++
	}
	return true
}

// urgentLocked reports whether confirmations wait for this catch-up, in which case it has no rate limit.
func (l *Link) urgentLocked() bool { return l.peer.awaited() || l.owner.pressure.Load() != nil }

// nextTransfer returns nil if there is nothing to send now. After the last file it tells the copy that it matches.
func (l *Link) nextTransfer() *transfer {
	o := l.owner
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case l.err != nil || !l.accepted || !o.started:
	case len(l.transfers) == 0 && l.matchMark == 0:
		l.sendLocked(&pb.MirrorOperation{Verb: pb.MirrorVerb_MIRROR_VERB_MATCHED})
		l.matchMark = o.markLocked()
	case len(l.transfers) > 0 && l.unanswered < catchUpWindow && (o.budget >= 0 || l.urgentLocked()):
		return l.transfers[0]
	}
	return nil
}

// step returns the next block that differs and, after the last, what finishes the file. It returns nothing while a
// block waits for repair. f is nil if the owner has no such file, and w is nil unless the node is writing it.
func (t *transfer) step(f *file, w *writer, now time.Duration) (ops []*pb.MirrorOperation, finished bool, err error) {
	add := func(verb pb.MirrorVerb, offset int64) *pb.MirrorOperation {
		ops = append(ops, &pb.MirrorOperation{Verb: verb, Path: t.path, Offset: offset})
		return ops[len(ops)-1]
	}
	if f == nil {
		add(pb.MirrorVerb_MIRROR_VERB_REMOVE, 0)
		return ops, true, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	end := f.size
	if w != nil {
		end = w.tail.Load()
	}
	for ; t.next < blocks(end) && len(ops) == 0; t.next++ {
		data, offset, err := t.differenceLocked(f, end)
		if frame.IsDamage(err) {
			if t.giveUp == 0 {
				t.giveUp = now + mendWait
			}
			if now < t.giveUp {
				return nil, false, nil
			}
			t.rotten = true
		} else if err != nil {
			return nil, false, err
		}
		if len(data) > 0 {
			add(pb.MirrorVerb_MIRROR_VERB_WRITE, offset).Data = data
		}
	}
	switch {
	case t.next < blocks(end):
		return ops, false, nil
	case w != nil:
		// Cutting the file and extending it again leaves the prepared zeros.
		add(pb.MirrorVerb_MIRROR_VERB_RESIZE, end)
		add(pb.MirrorVerb_MIRROR_VERB_RESIZE, f.size)
		add(pb.MirrorVerb_MIRROR_VERB_SYNC, end)
	default:
		seal := add(pb.MirrorVerb_MIRROR_VERB_SEAL, end)
		seal.ModifiedMs, _ = f.dir.Modified(f.name) // A file that cannot be read is still sent.
		if !t.rotten {
			seal.Sum = f.digest
		}
	}
	return ops, true, nil
}

// differenceLocked returns the part of the next block that the copy lacks. It reads the block only if checksums do not decide.
func (t *transfer) differenceLocked(f *file, end int64) (data []byte, offset int64, err error) {
	start := int64(t.next) * blockSize
	length := min(blockSize, end-start)
	var theirSum uint64
	if sums := t.theirs.GetSums(); t.next < len(sums) {
		theirSum = sums[t.next]
	}
	theirLength := min(blockSize, t.theirs.GetSettled()-start)
	if start+length <= f.settled {
		own := f.sums[t.next]
		if own == theirSum && length == theirLength || own == zeroSum && start >= t.theirs.GetZerosFrom() {
			return nil, 0, nil
		}
	}
	b := borrowBuffer()
	defer b.giveBack()
	data, err = f.readBlockLocked(b, t.next, end)
	from, to := int64(0), int64(len(data))
	if theirLength > 0 && theirLength <= to && sum(data[:theirLength]) == theirSum {
		from = theirLength
	}
	to = max(from, beforeZeros(data), min(to, t.theirs.GetZerosFrom()-start))
	return slices.Clone(data[from:to]), start + from, err
}
