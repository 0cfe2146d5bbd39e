package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/understudy/understudy/node/database"
	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/provenance"
	"github.com/understudy/understudy/node/store"
	"github.com/understudy/understudy/node/volume/memory"
)

// auditEpoch is above any that a history reaches.
const auditEpoch = 1 << 20

// keeper is a disk that must hold all that is confirmed.
type keeper struct {
	name string
	disk *memory.Store
}

func (w *world) keepers() []keeper {
	switch w.kind {
	case nfs:
		return []keeper{{"the file server", w.export.disk}}
	case local:
		return []keeper{{"the disk", w.machines[0].disk}}
	default:
		var all []keeper
		for _, m := range w.machines {
			if w.node().Copies.Copy(m.diskID).GetInSync() && !w.node().Unverified && !m.suspect {
				all = append(all, keeper{"the in-sync copy on " + m.name, m.disk})
			}
		}
		return all
	}
}

// audit asks what a power cut would leave at this moment, on one keeper or on all. It has its own randomness and works
// on clones, so a history is the same with more audits or fewer.
func (w *world) audit(all bool) {
	keepers := w.keepers()
	if w.ledger.confirmed.parent == nil || len(keepers) == 0 {
		return
	}
	if !all {
		keepers = keepers[w.luck.IntN(len(keepers)):][:1]
	}
	for _, k := range keepers {
		w.count("audits")
		if err := w.auditDisk(k.disk.Crash([]*rand.Rand{nil, w.luck}[w.luck.IntN(2)])); err != nil {
			w.fail(fmt.Errorf("were the power cut now, %s would fail: %w", k.name, err))
		}
	}
}

// auditDisk takes the node over on a disk, and compares all that it holds with the ledger.
func (w *world) auditDisk(disk *memory.Store) error {
	disk.SetCapacity(2 * w.capacity)
	s, err := store.Open(w.storeOptions(disk.Layout(), auditEpoch, rand.NewChaCha8([32]byte{})))
	if err != nil {
		return err
	}
	defer s.Close()
	b, err := w.ledger.read(s)
	if err != nil {
		return err
	}
	if !b.head.includes(w.ledger.confirmed) {
		return fmt.Errorf("confirmed work is lost: it ends at %s, without %s", b.head, w.ledger.confirmed)
	}
	return errors.Join(
		b.checkQueue(s, received), b.checkQueue(s, rewritten), b.checkRecords(s, w.leap == 0),
		s.CatchUp(), b.checkEvents(s, provenance.MaxLimit, !w.gaveWay),
	)
}

func (b *branch) checkQueue(s *store.Store, in stage) (err error) {
	found := map[*record]bool{}
	unread := s.Queues.Get(in.String()).Walk(func(f *flowfile.FlowFile) bool {
		var r *record
		if r, err = b.checkFlowFile(s, f, in); found[r] {
			err = fmt.Errorf("record %d is queued twice", r.id)
		}
		found[r] = true
		return err == nil
	})
	if err = errors.Join(append(unread, err)...); err == nil && int64(len(found)) != b.count(in) {
		err = fmt.Errorf("%d records should be %s, and the queue holds %d", b.count(in), in, len(found))
	}
	return err
}

// checkRecords looks for each record's acknowledgement, key and row.
func (b *branch) checkRecords(s *store.Store, keysLast bool) error {
	rows := 0
	for _, r := range b.ledger.records {
		known := b.stageOf(r) != unsent
		if r.acknowledged && !known {
			return fmt.Errorf("record %d was acknowledged, and is lost", r.id)
		}
		if known && r.audited() {
			rows++
		}
		if isNew, err := s.Keys.Claim(context.Background(), r.key); err != nil || keysLast && isNew == known {
			return errors.Join(err, fmt.Errorf("record %d is %s, and its key counts as new: %t", r.id, b.stageOf(r), isNew))
		}
	}
	actions, err := s.Database.Audit(database.AuditQuery{})
	if err == nil && len(actions) != rows {
		err = fmt.Errorf("the database has %d rows, not %d", len(actions), rows)
	}
	return err
}
