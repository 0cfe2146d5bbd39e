package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/queue"
	"github.com/understudy/understudy/node/store"
	pb "github.com/understudy/understudy/proto"
)

// flow is an open store, with the loops that package node runs round it and two hops in place of the engine:
// a record is received into one queue, rewritten into a second, and delivered.
type flow struct {
	*store.Store
	w      *world
	tenure *tenure
	branch *branch

	offered  int      // Requests that wait.
	replies  []reply  // By position.
	held     resource // Those that some task has.
	loops    int
	sessions int
}

// reply is what a sender is told once a position is confirmed.
type reply struct {
	position flowfile.Position
	record   *record
}

// resource stands for locks that the repositories hold across I/O. A task that waited on the real one would stop the
// whole simulation, so it waits for this first.
type resource uint8

const (
	directories resource = 1 << iota // Of the content repository.
	spills
	projector
)

func newFlow(t *tenure, s *store.Store) *flow {
	t.w.count("takeovers")
	f := &flow{Store: s, w: t.w, tenure: t}
	var err error
	if f.branch, err = t.w.ledger.open(t.epoch, s); err != nil {
		t.w.fail(err)
	}
	t.w.note("%s has opened epoch %d at %s", t.worker.name, t.epoch, f.branch.head)
	return f
}

func (f *flow) start() {
	t := f.tenure
	f.loop(func() bool { return f.Appended() > f.Confirmed() }, f.sync)
	f.loop(func() bool { return f.offered > 0 && t.phase == pb.ReportPhase_REPORT_PHASE_RUNNING }, f.session(f.receive))
	f.loop(func() bool { return f.ready(received) }, f.session(f.rewrite))
	f.loop(func() bool { return f.ready(rewritten) && !f.w.backlog }, f.session(f.deliver))
	f.every(150*time.Millisecond, spills, func() { _, _ = f.Tidy() })
	f.every(200*time.Millisecond, projector, f.project)
	f.every(250*time.Millisecond, directories|projector, f.maintain)
	// With an ended context it moves one batch, and never waits on the real clock.
	ended, end := context.WithCancel(context.Background())
	end()
	f.every(time.Second, directories|spills, func() { _ = f.Relocate(ended) })
}

// loop runs step whenever it is due, until the store ends. An error that matters does end it.
func (f *flow) loop(due func() bool, step func(*task) bool) {
	f.loops++
	f.w.spawn(f.tenure.worker.process, func(t *task) {
		wakes := func() bool { return f.Err() != nil || due() }
		for t.until(f.tenure.changed, wakes) && f.Err() == nil && step(t) {
			f.observe()
			f.tenure.changed.notify()
		}
		f.loops--
		f.tenure.changed.notify()
	})
}

func (f *flow) every(longest time.Duration, needs resource, step func()) {
	f.loop(always, func(t *task) bool { return t.sleep(f.w.upTo(longest)) && f.with(t, needs, step) })
}

func (f *flow) with(t *task, needs resource, step func()) bool {
	if !t.until(f.tenure.changed, func() bool { return f.held&needs == 0 }) {
		return false
	}
	f.held |= needs
	step()
	f.held &^= needs
	f.tenure.changed.notify()
	return true
}

func (f *flow) sync(t *task) bool {
	_, err := f.Sync()
	return !errors.Is(err, journal.ErrFull) || t.sleep(50*time.Millisecond)
}

// observe checks whatever has been confirmed since the last step, and answers the senders.
func (f *flow) observe() {
	f.watchRetention()
	confirmed := f.Confirmed()
	if err := f.w.ledger.confirm(f.branch, confirmed); err != nil {
		f.w.fail(err)
	}
	for ; len(f.replies) > 0 && f.replies[0].position <= confirmed; f.replies = f.replies[1:] {
		if r := f.replies[0].record; !r.acknowledged {
			r.acknowledged = true
			f.w.count("records acknowledged")
			f.w.detail("epoch %d acknowledges record %d", f.tenure.epoch, r.id)
		}
	}
}

// watchRetention notes the only excuse for a missing event.
func (f *flow) watchRetention() {
	if w := f.w; w.crowded && !w.gaveWay && f.Provenance.Usage().Reclaimable > 0 {
		w.gaveWay = true
		w.count("histories in which provenance gave way on a full disk")
	}
}

func (f *flow) project() {
	before := f.Projected()
	if _ = f.Project(); f.Projected() == before {
		return
	}
	f.watchRetention()
	if err := f.branch.checkEvents(f.Store, 1, !f.w.gaveWay); err != nil && !f.tenure.deposed() {
		f.w.fail(fmt.Errorf("epoch %d: %w", f.tenure.epoch, err))
	}
}

func (f *flow) maintain() {
	_ = f.Maintain()
	// A directory that has failed is avoided for a number of calls, which a real node makes more often.
	for i := 0; i < 20 && f.w.healed && f.Content.Pressure() != nil; i++ {
		_ = f.Content.Maintain(f.Confirmed())
	}
}

// session returns a step that backs off after an error, as a processor does.
func (f *flow) session(work func(*task) error) func(*task) bool {
	return func(t *task) bool {
		f.sessions++
		err := work(t)
		f.sessions--
		if f.tenure.changed.notify(); err != nil {
			f.w.detail("epoch %d: a session failed: %v", f.tenure.epoch, err)
			return t.sleep(50 * time.Millisecond)
		}
		return t.sleep(f.w.latency())
	}
}

func (f *flow) ready(s stage) bool {
	_, ok := f.Queues.Get(s.String()).Next(0)
	return ok && f.tenure.phase == pb.ReportPhase_REPORT_PHASE_RUNNING
}

func (f *flow) receive(t *task) error {
	f.offered--
	if err := f.Pressure(); err != nil {
		f.offered = 0
		return err
	}
	r := f.w.nextRecord()
	if r == nil {
		return nil
	}
	keys := []flowfile.Key{r.key}
	isNew, err := f.Keys.Claim(context.Background(), r.key)
	switch known := f.branch.stageOf(r) != unsent; {
	case err != nil:
		return err
	case isNew == known && f.tenure.deposed():
		f.Keys.Abandon(keys)
		return errSuperseded
	case isNew == known:
		f.w.fail(fmt.Errorf("epoch %d has record %d: %t; it takes its key for new: %t", f.tenure.epoch, r.id, known, isNew))
	case !isNew:
		f.w.count("repeats recognised by their key")
	default:
		if err := f.move(t, r, received, &flowfile.Commit{Keys: keys, Rows: r.rows()}, r.flowFile(), nil); err != nil {
			f.Keys.Abandon(keys)
			return err
		}
	}
	f.replies = append(f.replies, reply{f.Appended(), r})
	return nil
}

// take returns the next FlowFile of a stage, whose content it has checked, or nil.
func (f *flow) take(t *task, s stage) (e *queue.Entry, r *record, err error) {
	if !f.with(t, directories, func() {
		if taken := f.Queues.Get(s.String()).Take(nil, 1, 0); len(taken) > 0 {
			e = taken[0]
		}
	}) {
		return nil, nil, errDead
	}
	if e == nil {
		return nil, nil, errors.New("a spilled run cannot be read")
	}
	r, err = f.branch.checkFlowFile(f.Store, e.File, s)
	// A write that failed may have taken unconfirmed content with it, and then the next sync ends the epoch.
	unsure := f.tenure.deposed() || e.Position > f.Confirmed() && (f.tenure.worker.hurt || f.w.crowded)
	if err != nil && (!unsure || errors.Is(err, errAltered)) {
		f.w.fail(fmt.Errorf("epoch %d: %w", f.tenure.epoch, err))
	}
	if err != nil {
		e.Return(0)
	}
	return e, r, err
}

func (f *flow) rewrite(t *task) error {
	e, r, err := f.take(t, received)
	if err != nil {
		return err
	}
	return f.move(t, r, rewritten, &flowfile.Commit{}, *e.File, e)
}

// deliver is a sink, so it is given only what is confirmed.
func (f *flow) deliver(t *task) error {
	e, r, err := f.take(t, rewritten)
	if err != nil {
		return err
	}
	if !t.until(f.tenure.changed, func() bool { return f.Confirmed() >= e.Position || f.Err() != nil }) {
		return errDead
	}
	return f.move(t, r, delivered, &flowfile.Commit{}, *e.File, e)
}

// move commits a record to its next stage, and gives the entry back if it cannot.
func (f *flow) move(t *task, r *record, to stage, c *flowfile.Commit, after flowfile.FlowFile, taken *queue.Entry) (err error) {
	batch := f.Content.NewBatch()
	defer batch.Release()
	defer func() {
		if err != nil && taken != nil {
			taken.Return(0)
		}
	}()
	write := func() {
		after.Content, err = batch.Write(func(w io.Writer) error {
			_, err := w.Write(r.body(to))
			return err
		})
		err = errors.Join(err, batch.Flush())
	}
	if r.changesAt(to) && !f.with(t, directories, write) || !t.sleep(f.w.latency()) {
		return errDead
	}
	if err != nil {
		return err
	}
	change := flowfile.Change{After: &after, Events: []flowfile.Event{{Type: to.event()}}}
	if taken != nil {
		change.From, change.Before = taken.Place(), taken.File
	}
	if to != delivered {
		change.To = flowfile.Place{Queue: to.String(), Slot: f.Queues.NewSlot()}
	}
	id := strconv.Itoa(len(f.w.ledger.commits))
	c.Component, c.Changes = to.String(), []flowfile.Change{change}
	c.Rows = append(slices.Clip(c.Rows), flowfile.Row{Table: headTable, Key: headKey, Value: id})
	position, err := f.Commit(c, []queue.Move{{Taken: taken}})
	if err == nil {
		f.w.detail("epoch %d appends %s", f.tenure.epoch, f.w.ledger.append(f.branch, position, r, to))
	}
	return err
}
