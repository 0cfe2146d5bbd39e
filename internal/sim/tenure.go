package sim

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/store"
	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
)

var errReleased = errors.New("released")

// tenure is one worker's hold on one epoch.
type tenure struct {
	w       *world
	worker  *worker
	epoch   uint64
	order   *pb.Order
	began   time.Duration
	phase   pb.ReportPhase
	err     error
	aborted error
	changed *signal

	copies *copies // Nil unless the volume is replicated.
	flow   *flow   // Nil until the store is open.

	operations uint64
	// The last reading of its progress, and how long that has stood still.
	progress          uint64
	reported, stalled time.Duration
}

func (k *worker) begin(o *pb.Order) {
	w := k.w
	t := &tenure{
		w: w, worker: k, epoch: o.GetEpoch(), order: o, began: w.now, reported: w.now,
		phase: pb.ReportPhase_REPORT_PHASE_OPENING, changed: w.newSignal(k.process),
	}
	k.tenure, k.tenures = t, append(k.tenures, t)
	k.changed()
	if t.epoch <= k.highest {
		t.phase, t.err = pb.ReportPhase_REPORT_PHASE_REFUSED, volume.Spent(t.epoch, k.highest, k.opened)
		return
	}
	k.highest, w.begun = t.epoch, max(w.begun, t.epoch)
	w.note("%s begins epoch %d", k.name, t.epoch)
	w.ambush(k)
	// Whoever still runs the node is kept busy, so that its commits race the takeover.
	for range 3 {
		w.after(w.upTo(80*w.pace), nil, w.offer)
	}
	w.spawn(k.process, t.run)
}

// deposed reports whether a successor may have removed or overwritten the epoch's files.
func (t *tenure) deposed() bool { return t.w.begun > t.epoch || t.worker.dead }

func (t *tenure) releasing() bool { return t.order.GetKind() == pb.OrderKind_ORDER_KIND_RELEASE }

func (t *tenure) enter(phase pb.ReportPhase) {
	t.phase = phase
	t.worker.changed()
}

func (t *tenure) abort(cause error) {
	if t.aborted = cause; t.copies != nil {
		t.copies.End(cause)
	}
	if t.flow != nil {
		_ = t.flow.Fail(cause) // It keeps the first.
	}
	t.changed.notify()
}

// follow acts on a new order.
func (t *tenure) follow() {
	if t.changed.notify(); t.copies != nil {
		t.copies.follow()
	}
}

func (t *tenure) run(task *task) {
	err := t.own(task)
	if t.worker.dead {
		return
	}
	t.w.note("%s ends epoch %d: %v", t.worker.name, t.epoch, err)
	if errors.Is(err, volume.ErrFenced) {
		t.w.count("epochs that found themselves fenced")
	}
	t.abort(err)
	switch {
	case errors.Is(err, errReleased):
		t.enter(pb.ReportPhase_REPORT_PHASE_RELEASED)
	case t.phase >= pb.ReportPhase_REPORT_PHASE_RUNNING:
		t.err = err
		t.enter(pb.ReportPhase_REPORT_PHASE_FAILED)
	default:
		t.err = err
		t.enter(pb.ReportPhase_REPORT_PHASE_REFUSED)
	}
	if f := t.flow; f != nil && task.until(t.changed, func() bool { return f.loops == 0 }) {
		f.Close()
	}
}

// own takes the node over and runs it, and returns why that ended.
func (t *tenure) own(task *task) error {
	if t.releasing() {
		return errReleased
	}
	if err := t.open(task); err != nil {
		return err
	}
	f := t.flow
	if t.aborted != nil {
		return t.aborted
	}
	f.start()
	over := func() bool { return t.releasing() || f.Err() != nil }
	t.enter(pb.ReportPhase_REPORT_PHASE_FORMATTED)
	if task.until(t.changed, func() bool { return over() || !t.order.GetFormat() }) && !over() {
		t.enter(pb.ReportPhase_REPORT_PHASE_RUNNING)
		task.until(t.changed, over)
	}
	if t.worker.dead || f.Err() != nil {
		return f.Err()
	}
	t.enter(pb.ReportPhase_REPORT_PHASE_RELEASING)
	task.until(t.changed, func() bool { return f.Err() != nil || f.sessions == 0 && f.Confirmed() == f.Appended() })
	if err := f.Fail(journal.ErrClosed); !errors.Is(err, journal.ErrClosed) {
		return fmt.Errorf("it did not stop cleanly: %w", err)
	}
	return errReleased
}

func (t *tenure) open(task *task) (err error) {
	w, k := t.w, t.worker
	defer func() {
		if frame.IsDamage(err) && !t.deposed() && !k.machine.suspect {
			w.fail(fmt.Errorf("epoch %d found damage: %w", t.epoch, err))
		}
	}()
	o := w.storeOptions(k.layout(), t.epoch, w.entropy)
	if w.kind == replicated {
		if !k.awaitStorage(task) {
			return errDead
		}
		if t.aborted != nil {
			return t.aborted
		}
		if t.copies, err = t.mirror(); err != nil {
			return err
		}
		o.Layout, o.Pressure = t.copies.Layout(), t.copies.Pressure
	}
	o.Layout, o.Format = o.Layout.Intercept(t.wait), t.order.GetFormat()
	s, err := store.Open(o)
	if err == nil {
		t.flow, w.risky, k.opened = newFlow(t, s), true, true
	}
	return err
}

// wait comes before each of a node's file operations. It is where time passes, and where anything else may happen.
func (t *tenure) wait(op volume.Operation, path string) error {
	w, k := t.w, t.worker
	if t.operations++; t.flow != nil {
		t.flow.observe()
	}
	// A reserve holds no data, and its lock is one that every task may take.
	if strings.Contains(path, "/reserve") {
		return nil
	}
	if w.kind != replicated {
		k.spring(op)
	}
	if !w.running.sleep(w.latency()) {
		return errDead
	}
	if !k.awaitStorage(w.running) {
		if w.kind == nfs {
			k.machine.client.abandon(op, path)
		}
		return errDead
	}
	if op == volume.OpRemove && t.flow != nil && t.flow.Appended() > t.flow.Confirmed() {
		w.risky = true
	}
	if op == volume.OpRemove && w.kind == nfs && w.ledger.highest > t.epoch {
		w.count("NFS: deletes that landed after a takeover")
	}
	return nil
}

func (k *worker) awaitStorage(task *task) bool {
	return k.hasStorage() || task.until(k.thawed, k.hasStorage)
}

func (t *tenure) report() *pb.Report {
	w := t.w
	r := &pb.Report{
		Node: identity.Node, Epoch: t.epoch, Phase: t.phase, AgeMs: pb.Millis(w.now - t.began), OrderVersion: t.order.GetVersion(),
		Stopped: t.phase >= pb.ReportPhase_REPORT_PHASE_RELEASED, Format: volume.FormatVersion,
	}
	if t.err != nil {
		r.Error = t.err.Error()
	}
	if higher, ok := errors.AsType[*volume.HigherEpochError](t.err); ok {
		r.HigherEpoch = higher.Highest
	}
	progress, waiting := t.operations, t.phase == pb.ReportPhase_REPORT_PHASE_OPENING
	serving := t.phase >= pb.ReportPhase_REPORT_PHASE_RUNNING && !r.GetStopped()
	if serving {
		progress, waiting = uint64(t.flow.Confirmed()), t.flow.Appended() > t.flow.Confirmed() || !t.worker.hasStorage()
	}
	if c := t.copies; c != nil {
		if r.Copies = c.Report(); serving {
			r.Copies.Confirmed = progress
		}
		progress, waiting = progress+c.Progress(), waiting || c.Pressure() != nil
	}
	if t.stalled += min(w.now-t.reported, 2*time.Duration(w.settings.Heartbeat)); !waiting || progress != t.progress {
		t.stalled = 0
	}
	t.progress, t.reported, r.StalledMs = progress, w.now, pb.Millis(t.stalled)
	return r
}
