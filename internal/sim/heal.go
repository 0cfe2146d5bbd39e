package sim

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/understudy/understudy/failover/state"
	"github.com/understudy/understudy/node/provenance"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
	pb "github.com/understudy/understudy/proto"
)

// patience covers the longest that the planner backs off, several times over.
const patience = 3 * time.Minute

// heal ends the faults. With no operator's help everything must drain, and every file that is not needed must go.
func (w *world) heal() {
	w.note("the faults end")
	w.healed, w.backlog = true, false
	for _, mend := range w.mends {
		mend()
	}
	for _, m := range w.machines {
		m.worker.failing = ""
		w.setDrained(m, false)
	}
	w.newRecord() // So that the healed node has to take one more.
	w.await("the node did not drain", w.undrained)
	if w.kind == replicated && !w.forgot && w.settings.MinCopies > 1 {
		w.betray()
	}
	w.note("all is delivered, and the clock leaps past the archive and the keys")
	w.await("the volume did not come to rest", func() error {
		// It leaps each time, since content that is archived after a leap has to age too.
		w.leap += 4 * time.Hour
		if err := w.undrained(); err != nil {
			return err
		}
		if err := cmp.Or(w.tooFewCopies(), w.leaks(), w.heldOpen()); err != nil {
			return err
		}
		err := w.unmatched()
		if err != nil {
			w.scrub()
		}
		return err
	})
	for _, m := range w.machines {
		m.suspect = false
	}
	w.audit(false)
}

func (w *world) scrub() {
	for _, m := range w.machines {
		if r := m.worker.replica; r != nil && !m.worker.dead {
			for range r.Scrub() {
				continue
			}
		}
	}
}

// await runs until obstacle returns nil.
func (w *world) await(failure string, obstacle func() error) {
	for deadline := w.now + patience; w.failure == nil; w.runFor(100 * time.Millisecond) {
		err := obstacle()
		if err == nil {
			return
		}
		if w.now > deadline {
			w.fail(fmt.Errorf("%s in %s: %w", failure, patience, err))
		}
	}
}

// owner returns the tenure that the supervisors have granted, if it runs.
func (w *world) owner() *tenure {
	if n := w.node(); n.Phase == state.Running && !n.Unverified {
		if t := w.machineAt(n.Worker).worker.tenure; t != nil && t.epoch == n.Epoch && t.phase == pb.ReportPhase_REPORT_PHASE_RUNNING {
			return t
		}
	}
	return nil
}

func (w *world) undrained() error {
	t := w.owner()
	if t == nil {
		n := w.node()
		return fmt.Errorf("it is %s at epoch %d (unverified: %t): %s", n.Phase, n.Epoch, n.Unverified, n.Fault)
	}
	for _, m := range w.machines {
		if other := m.worker.tenure; other != nil && other != t && other.phase < pb.ReportPhase_REPORT_PHASE_RELEASED {
			return fmt.Errorf("%s still runs epoch %d", m.name, other.epoch)
		}
	}
	b := t.flow.branch
	for _, r := range w.ledger.records {
		if !r.acknowledged || b.stageOf(r) != delivered {
			return errors.Join(fmt.Errorf("record %d is %s (acknowledged: %t)", r.id, b.stageOf(r), r.acknowledged), t.flow.Pressure())
		}
	}
	if b.confirmed != b.head {
		return fmt.Errorf("%s is not confirmed", b.head)
	}
	return nil
}

// volumeFiles is those that are mirrored.
func volumeFiles(disk *memory.Store) []string {
	return slices.DeleteFunc(ownFiles(disk), func(name string) bool { return strings.Contains(name, "/reserve/") })
}

// ownFiles leaves out a replica's records, and the .nfs files of processes that died or were cut off. heldOpen looks for any other.
func ownFiles(disk *memory.Store) []string {
	return slices.DeleteFunc(disk.Names(), func(name string) bool {
		return strings.HasPrefix(name, "copy/") || strings.Contains(name, "/.nfs")
	})
}

// leaks names the files that an empty node at rest has no use for.
func (w *world) leaks() error {
	t := w.owner()
	part, _ := t.flow.Provenance.Part()
	history, err := provenance.Files(part)
	allowed := map[string]int{
		"flowfile/log": 2, "flowfile/manifest": 1, "flowfile/checkpoint": 1, "database/table": 1,
		"flowfile/reserve/reserve": 1, "content/reserve/reserve": 1,
	}
	leaked := slices.DeleteFunc(ownFiles(w.diskOf(t.worker.machine)), func(name string) bool {
		base := path.Base(name)
		kind, _, _ := strings.Cut(name, "-")
		allowed[kind]--
		return allowed[kind] >= 0 || strings.HasPrefix(base, volume.IdentityFile) || name == fmt.Sprint("flowfile/epochs/", t.epoch) ||
			slices.ContainsFunc(history, func(f provenance.File) bool { return f.Name == base })
	})
	if len(leaked) > 0 {
		return fmt.Errorf("%v are not freed", leaked)
	}
	return err
}

// heldOpen names a file that is removed and still open, which keeps its space, and on NFS a .nfs file.
func (w *world) heldOpen() error {
	for _, m := range w.machines {
		names := w.diskOf(m).Names()
		for _, d := range m.worker.descriptors {
			if name := volume.Path(d.mount, d.name); !m.worker.dead && !slices.Contains(names, name) {
				return fmt.Errorf("%s has %s open, which is removed", m.name, name)
			}
		}
	}
	return nil
}

func (w *world) diskOf(m *machine) *memory.Store {
	if w.kind == nfs {
		return w.export.disk
	}
	return m.disk
}

func (w *world) tooFewCopies() error {
	set := w.node().Copies
	present := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !set.Copy(m.diskID).GetInSync() || m.worker.dead })
	if w.kind == replicated && (len(present) != w.settings.Copies || set.InSync() != len(present)) {
		return fmt.Errorf("%d copies are in sync: %v; the owner reports %v", len(present), set, w.owner().copies.Report())
	}
	return nil
}

// unmatched says how the copies fall short of being the same, byte for byte.
func (w *world) unmatched() error {
	if w.kind != replicated {
		return nil
	}
	own := w.owner().worker.machine.disk
	names := volumeFiles(own)
	for _, m := range w.machines {
		c, theirs := w.node().Copies.Copy(m.diskID), volumeFiles(m.disk)
		if c == nil && len(theirs) > 0 {
			return fmt.Errorf("%s holds no copy, and has %v", m.name, theirs)
		}
		if !c.GetInSync() || m.disk == own {
			continue
		}
		if !slices.Equal(names, theirs) {
			return fmt.Errorf("the owner has %v, and %s has %v", names, m.name, theirs)
		}
		for _, name := range names {
			want, err := volume.ReadFile(own.Directory(""), name)
			if found, _ := volume.ReadFile(m.disk.Directory(""), name); err != nil || !bytes.Equal(want, found) {
				return fmt.Errorf("%s differs on %s", name, m.name)
			}
		}
	}
	return nil
}
