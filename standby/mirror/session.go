package mirror

import (
	"errors"
	"fmt"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
)

// maxPrepared bounds the zeros that one operation asks for.
const maxPrepared = 1 << 30

var errClosed = errors.New("the copy is closed")

// Session is one owner's right to change a replica. The next one ends it.
type Session struct {
	replica *Replica
	epoch   uint64

	stale bool // The copy may have missed confirmed work, and its promise does not say so yet.

	// For the owner's own disk: where its log ended at the takeover, whether it may have lost the batch after that, and
	// whether it starts the volume whatever it holds.
	found        *pb.MirrorLogEnd
	unsure, seed bool
	// unused means that the copy has lost nothing, and has never held an epoch's file.
	unused bool
}

// Accept answers an owner's hello. If the replica has accepted a later epoch, the answer says so and there is no session.
func (r *Replica) Accept(hello *pb.MirrorHello) (*Session, *pb.MirrorAnswer, error) {
	r.gate.Lock()
	defer r.gate.Unlock()
	asked, had := hello.GetPromise(), r.Promise()
	if err := r.checkLocked(hello.GetDisk(), asked.GetSet()); err != nil {
		return nil, nil, err
	}
	switch same := asked.GetEpoch() == had.GetEpoch(); {
	case asked.GetEpoch() == 0:
		return nil, nil, errors.New("a hello needs an epoch")
	case asked.GetEpoch() < had.GetEpoch() || same && asked.GetOwner() != had.GetOwner():
		return nil, &pb.MirrorAnswer{HigherEpoch: had.GetEpoch()}, nil
	case same && hello.GetAttempt() <= r.attempt:
		return nil, nil, errSuperseded
	case had.Conflicts(asked.GetSet()):
		return nil, nil, ErrForked
	}
	// A copy that has left the set may be the only one to show that the owner is behind, so it stays whole until the owner
	// has seen its log. One that a promotion gave up has no say.
	s, err := r.beginLocked(asked, had.GetWhole() && had.GetSet().GetForced() == asked.GetSet().GetForced())
	if err != nil {
		return nil, nil, err
	}
	r.attempt, s.stale = hello.GetAttempt(), !asked.GetWhole()
	answer := r.inventory(hello.GetBuckets())
	if r.Promise().GetWhole() {
		if answer.LogEnd, err = r.testify(); err != nil {
			return nil, nil, err
		}
	}
	return s, answer, nil
}

// own makes the replica an epoch's own disk. When it returns, the old stream has stopped and every file is sealed.
func (r *Replica) own(epoch uint64, set *pb.CopySet) (*Session, error) {
	r.gate.Lock()
	defer r.gate.Unlock()
	had, seed := r.Promise(), set.GetSeed() == r.disk
	switch err := r.checkLocked(r.disk, set); {
	case err != nil:
		return nil, err
	case epoch <= had.GetEpoch():
		return nil, &volume.HigherEpochError{Epoch: epoch, Highest: had.GetEpoch()}
	case !set.Copy(r.disk).GetInSync():
		return nil, errors.New("this disk holds no in-sync copy")
	case !had.GetWhole() && !seed:
		return nil, ErrNotWhole
	case had.Conflicts(set) && !seed:
		return nil, ErrForked
	}
	// Unless an operator forces it, the seed changes only while the node has taken no data. Part of an earlier seed's
	// files could be neither opened nor formatted.
	if earlier := had.GetSet().GetSeed(); seed && set.GetForced() == 0 && earlier != "" && earlier != r.disk && !had.GetWhole() {
		if err := r.eraseLocked(); err != nil {
			return nil, err
		}
	}
	s, err := r.beginLocked(&pb.Promise{Epoch: epoch, Owner: r.disk, Set: set}, true)
	if err != nil {
		return nil, err
	}
	following := r.following.Swap(false)
	// A damaged tail would overwrite the good ones, so another copy must take over if one can.
	fatal := func(err error) bool { return err != nil && (!seed || !frame.IsDamage(err)) }
	if !seed && set.InSync() > 1 {
		if err := r.checkKept(); err != nil {
			return nil, fmt.Errorf("check the log: %w", err)
		}
		if !following {
			if err := r.checkContent(); err != nil {
				return nil, fmt.Errorf("check the newest content: %w", err)
			}
		}
	}
	for _, f := range r.selected(func(f *file) bool { return f.digest == 0 }) {
		if err := f.sealAndCheck(); fatal(err) {
			return nil, err
		}
	}
	end, torn, err := r.readLogEnd()
	if fatal(err) {
		return nil, fmt.Errorf("read the end of the log (see `worker repair`): %w", err)
	}
	if !seed && end.GetLast() < set.GetConfirmed() {
		return nil, r.disown(rolledBack(end, "the supervisors know", set.GetConfirmed()))
	}
	s.found, s.unsure, s.seed = end, torn || !following, seed
	s.unused = had.GetWhole() && len(r.selected(func(f *file) bool { return isEpochFile(f.name) })) == 0
	return s, nil
}

func (r *Replica) checkLocked(disk string, set *pb.CopySet) error {
	switch had := r.Promise(); {
	case r.closed:
		return errClosed
	case disk != r.disk:
		return fmt.Errorf("this is disk %s, not %s", r.disk, disk)
	case had.GetSet() != nil && !had.GetDiscarded() && had.GetSet().GetVolume() != set.GetVolume():
		return ErrForeign
	}
	return nil
}

func (r *Replica) beginLocked(asked *pb.Promise, whole bool) (*Session, error) {
	r.endSessionLocked()
	err := r.amend(func(p *pb.Promise) {
		p.Epoch, p.Owner, p.Set, p.Whole, p.Discarded = asked.GetEpoch(), asked.GetOwner(), asked.GetSet(), whole, false
	})
	if err != nil {
		return nil, err
	}
	r.session = &Session{replica: r, epoch: asked.GetEpoch()}
	return r.session, nil
}

// do runs work unless the session is over.
func (s *Session) do(work func(r *Replica) error) error {
	r := s.replica
	r.gate.RLock()
	defer r.gate.RUnlock()
	switch highest := r.Promise().GetEpoch(); {
	case r.session == s:
		return work(r)
	case highest > s.epoch:
		return deposed(s.epoch, highest)
	case r.closed:
		return errClosed
	}
	return errSuperseded
}

// Apply carries out a batch. After an error the stream must end.
func (s *Session) Apply(batch *pb.MirrorBatch) (*pb.MirrorAnswer, error) {
	answer := &pb.MirrorAnswer{}
	err := s.do(func(r *Replica) error {
		if s.stale {
			if err := r.amend(func(p *pb.Promise) { p.Whole = false }); err != nil {
				return err
			}
			s.stale = false
		}
		for _, op := range batch.GetOperations() {
			if err := r.apply(op, answer); err != nil {
				return fmt.Errorf("%s %s: %w", pb.Word(op.GetVerb()), op.GetPath(), err)
			}
		}
		return nil
	})
	if higher, ok := errors.AsType[*volume.HigherEpochError](err); ok {
		return &pb.MirrorAnswer{HigherEpoch: higher.Highest}, nil
	}
	return answer, err
}

func (r *Replica) apply(op *pb.MirrorOperation, answer *pb.MirrorAnswer) error {
	switch op.GetVerb() {
	case pb.MirrorVerb_MIRROR_VERB_SET:
		return r.amend(func(p *pb.Promise) { p.Set = op.GetSet() })
	case pb.MirrorVerb_MIRROR_VERB_MATCHED:
		r.storeChecksums() // A catch-up may have brought or rewritten files that the checkpoint refers to.
		r.following.Store(true)
		return r.amend(func(p *pb.Promise) { p.Whole = true })
	case pb.MirrorVerb_MIRROR_VERB_REPORT:
		answer.Spaces, answer.Repairs = r.spaces(), append(answer.Repairs, r.fetches()...)
		return nil
	case pb.MirrorVerb_MIRROR_VERB_FETCH, pb.MirrorVerb_MIRROR_VERB_MEND:
		mend, err := r.repair(op)
		if mend != nil {
			answer.Repairs = append(answer.Repairs, mend)
		}
		return err
	case pb.MirrorVerb_MIRROR_VERB_REMOVE:
		return r.remove(op.GetPath())
	case pb.MirrorVerb_MIRROR_VERB_CREATE:
		if err := r.remove(op.GetPath()); err != nil {
			return err
		}
	default:
	}
	if op.GetOffset() < 0 {
		return errors.New("the offset is negative")
	}
	f, err := r.findOrAdd(op.GetPath())
	if err != nil {
		return err
	}
	return f.apply(op)
}

func (f *file) apply(op *pb.MirrorOperation) error {
	switch offset := op.GetOffset(); op.GetVerb() {
	case pb.MirrorVerb_MIRROR_VERB_CREATE, pb.MirrorVerb_MIRROR_VERB_RESIZE:
		return f.resize(offset)
	case pb.MirrorVerb_MIRROR_VERB_PREPARE:
		return f.prepare(min(offset, maxPrepared))
	case pb.MirrorVerb_MIRROR_VERB_WRITE:
		n, err := f.write(op.GetData(), offset)
		if end := offset + int64(n); err == nil && f.overdue(end) {
			return f.sync(end)
		}
		return err
	case pb.MirrorVerb_MIRROR_VERB_SYNC:
		return f.sync(offset)
	case pb.MirrorVerb_MIRROR_VERB_SEAL:
		err := f.resize(offset)
		if err == nil && op.GetModifiedMs() != 0 {
			// Before the seal, after which no catch-up comes back to the file.
			err = f.dir.Backdate(f.name, op.GetModifiedMs())
		}
		if err != nil {
			return err
		}
		found, err := f.seal()
		if err == nil && op.GetSum() != 0 && found != op.GetSum() {
			err = errors.New("it differs from the owner's")
		}
		return err
	default:
		return errors.New("this version does not know the operation")
	}
}

func (r *Replica) remove(path string) error {
	if f := r.find(path); f != nil {
		return f.remove()
	}
	return nil
}

func (r *Replica) spaces() map[string]*pb.MirrorSpace {
	spaces := map[string]*pb.MirrorSpace{}
	for key, dir := range r.directories {
		if space, err := dir.Space(); err == nil {
			spaces[key] = &pb.MirrorSpace{Used: space.Used, Free: space.Free}
		}
	}
	return spaces
}
