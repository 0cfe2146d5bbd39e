package mirror

import (
	"errors"
	"fmt"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
)

// The in-sync set says what a disk was sent, not what it has kept: it may have been rolled back to a snapshot, or have
// dropped a write. So no owner changes a copy before the two have compared where their logs end.

// ErrBehind refuses a copy whose log lacks commits that were confirmed, or may have been.
var ErrBehind = errors.New("this copy is behind")

var errLostCommits = errors.New("it has lost confirmed commits: was its disk rolled back?")

// readLogEnd returns what it found even with damage.
func (r *Replica) readLogEnd() (end *pb.MirrorLogEnd, torn bool, err error) {
	e, err := journal.ReadEnd(r.layout.Of(volume.FlowFile)[0].FS)
	return &pb.MirrorLogEnd{Epoch: e.Epoch, Served: e.Served, Last: uint64(e.Last), Confirmed: uint64(e.Synced)}, e.Torn, err
}

// testify returns the end of a whole copy's log. A damaged log still shows what was confirmed, but offers no more.
func (r *Replica) testify() (*pb.MirrorLogEnd, error) {
	end, _, err := r.readLogEnd()
	if frame.IsDamage(err) {
		end.Last, err = end.GetConfirmed(), nil
	}
	return end, err
}

// lacks reports whether a's log lacks something that b's shows to have been confirmed. Epochs come first, since a
// position is used again when an epoch goes on without its predecessor's last commits.
func lacks(a, b *pb.MirrorLogEnd) bool {
	return b.GetServed() > a.GetEpoch() || a.GetServed() <= b.GetEpoch() && b.GetConfirmed() > a.GetLast()
}

// disown keeps a copy that has lost confirmed commits from being promoted until it has caught up.
func (r *Replica) disown(cause error) error {
	return errors.Join(fmt.Errorf("%w: %w", ErrBehind, cause), r.amend(func(p *pb.Promise) { p.Whole = false }))
}

func rolledBack(own *pb.MirrorLogEnd, witness string, confirmed uint64) error {
	return fmt.Errorf("its log ends at commit %d of epoch %d, and %s that commit %d was confirmed; was its disk rolled back?",
		own.GetLast(), own.GetEpoch(), witness, confirmed)
}

// weigh compares a copy's log with the owner's, and ends the owner or the link if either is behind. It reports
// whether the copy may be made to match.
func (l *Link) weigh(theirs *pb.MirrorLogEnd) bool {
	o := l.owner
	own, unsure, err := o.logEnd()
	switch {
	case err != nil:
		l.End(err)
	case lacks(own, theirs):
		o.End(o.session.do(func(r *Replica) error {
			return r.disown(rolledBack(own, "the copy on "+l.worker+" shows", theirs.GetConfirmed()))
		}))
	case !l.member:
		return true
	case lacks(theirs, own):
		o.update(func() {
			l.peer.behind = true
			l.endLocked(errLostCommits)
		})
	case unsure && theirs.GetLast() > own.GetLast():
		o.End(fmt.Errorf("%w: its log ends at commit %d, and the copy on %s has commit %d, which may have been confirmed",
			ErrBehind, own.GetLast(), l.worker, theirs.GetLast()))
	default:
		return true
	}
	return false
}

// logEnd returns where the owner's log ends, and whether it may once have reached further.
func (o *Owner) logEnd() (end *pb.MirrorLogEnd, unsure bool, err error) {
	if !o.synced.Load() {
		return o.session.found, o.session.unsure, nil
	}
	err = o.session.do(func(r *Replica) (err error) {
		// Damage ends only the link, which tries again: a checkpoint may have replaced the files meanwhile.
		end, _, err = r.readLogEnd()
		return err
	})
	// An owner that was rolled back while it ran has gone on to write other commits in the place of those it lost.
	if err == nil && end.GetServed() == o.session.epoch {
		end.Last = end.GetConfirmed()
	}
	return end, false, err
}
