package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/understudy/understudy/failover/state"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
)

// fault is one kind of harm. It strikes a worker, or else strikes when that worker has come to some point.
type fault struct {
	name   string
	only   kind // Zero for every kind of volume.
	weight int
	strike func(w *world, k *worker)
	// may, if set, says whether the fault is possible now, and within what the product promises to survive.
	may func(w *world, k *worker) bool
}

var faults = []fault{
	{name: "kill", weight: 4, strike: (*world).kill},
	{name: "pause", weight: 5, strike: func(w *world, k *worker) { w.pause(k.process) }},
	{name: "power loss", weight: 4, strike: (*world).cutPower},
	{name: "partition from the supervisors", weight: 5, strike: (*world).mute},
	{name: "one-way partition", weight: 2, strike: (*world).cutOneWay},
	{name: "isolated host", weight: 2, strike: func(w *world, k *worker) { w.isolate(k) }},
	{name: "hung storage", weight: 1, strike: func(w *world, k *worker) { w.hang(k) }},
	{name: "failing disk", weight: 4, strike: (*world).failOperation},
	{name: "full disk", weight: 2, strike: (*world).fill},
	{name: "stranded calls", only: nfs, weight: 3, strike: (*world).strand},
	{name: "file server restart", only: nfs, weight: 1, strike: (*world).restartServer},
	{name: "broken streams", only: replicated, weight: 1, strike: (*world).breakStreams},
	{name: "lost disk", only: replicated, weight: 2, strike: (*world).loseDisk, may: (*world).maySpareDisk},
	{name: "cloned disk", only: replicated, weight: 1, strike: (*world).cloneDisk, may: (*world).maySpareDisk},
	{name: "supervisor killed", weight: 1, strike: (*world).killSupervisor},
	{name: "supervisor paused", weight: 1, strike: func(w *world, _ *worker) { w.pause(w.someSupervisor().process) }},
	{name: "supervisors restored from a snapshot", weight: 1, strike: (*world).restore, may: (*world).mayForget},
	{name: "supervisors recovered from a stale member", weight: 1, strike: (*world).recoverQuorum, may: (*world).mayForget},
	{name: "supervisors started empty", weight: 1, strike: (*world).startEmpty, may: (*world).mayForget},
	{name: "switchover", weight: 2, strike: (*world).switchOver, may: (*world).hasLeader},
	{name: "drained worker", weight: 1, strike: (*world).drain, may: (*world).hasLeader},
}

// chooseFaults leaves some kinds out of a history, so that the rest meet each other more often.
func (w *world) chooseFaults() {
	w.forgot = w.oneIn(2) // Healing takes seconds after amnesia, so half of the histories go without.
	for len(w.faults) == 0 {
		for i, f := range faults {
			if (f.only == 0 || f.only == w.kind) && !w.oneIn(3) {
				w.faults = append(w.faults, slices.Repeat([]*fault{&faults[i]}, f.weight)...)
			}
		}
	}
}

// trap is a fault that waits for a process's nth file operation of some kind.
type trap struct {
	fault *fault
	op    volume.Operation // Empty for any.
	left  int
}

var operations = []volume.Operation{volume.OpSync, volume.OpWrite, volume.OpCreate, volume.OpRemove, volume.OpStamp, volume.OpOpen, volume.OpList}

// harm strikes now or sets a trap, mostly for the owner, and comes again.
func (w *world) harm() {
	if w.healed {
		return
	}
	k := pick(w, w.machines).worker
	if owner := w.node().Worker; owner != "" && !w.oneIn(3) {
		k = w.machineAt(owner).worker
	}
	if f := pick(w, w.faults); w.oneIn(2) {
		w.strike(f, k)
	} else {
		k.traps = append(k.traps, &trap{f, pick(w, operations[:4]), w.random.IntN(4)})
	}
	w.after(w.upTo(w.faultGap), nil, w.harm)
}

// ambush sets a trap in some of the takeovers, which are too short for chance to find.
func (w *world) ambush(k *worker) {
	if w.healed || !w.oneIn(3) {
		return
	}
	t := &trap{pick(w, w.faults), "", w.random.IntN(100)}
	if w.oneIn(2) {
		t.op, t.left = pick(w, operations), w.random.IntN(3)
	}
	k.traps = append(k.traps, t)
}

func (k *worker) spring(op volume.Operation) {
	for i, t := range k.traps {
		if t.op != "" && t.op != op {
			continue
		}
		if t.left--; t.left < 0 {
			k.traps = slices.Delete(k.traps, i, i+1)
			k.w.strike(t.fault, k)
			return
		}
	}
}

// strike may be called from within the product's code, with its locks held, so a fault never calls into a worker.
func (w *world) strike(f *fault, k *worker) {
	if w.healed || k.dead || f.may != nil && !f.may(w, k) {
		return
	}
	w.record(f.name, k.name)
	f.strike(w, k)
}

func (w *world) record(fault, at string) {
	w.count("faults: " + fault)
	w.note("FAULT at %s: %s", at, fault)
}

// mend ends a fault after a while, or when all faults end.
func (w *world) mend(what string, undo ...func()) {
	once := sync.OnceFunc(func() {
		w.note("MENDED: %s", what)
		for _, do := range undo {
			do()
		}
	})
	w.mends = append(w.mends, once)
	w.after(w.upTo(pick(w, []time.Duration{20 * time.Millisecond, 700 * time.Millisecond, 1200 * time.Millisecond, 2500 * time.Millisecond})), nil, once)
}

func (w *world) kill(k *worker) {
	k.die()
	k.hangUp()
	w.mend(k.name+" is started", func() { w.restart(k) })
}

func (w *world) restart(k *worker) {
	if k.hangUp(); k.machine.worker == k {
		w.startWorker(k.machine)
	}
}

func (w *world) pause(p *process) {
	p.pauses++
	w.mend(p.name+" runs again", func() { w.thaw(p) })
}

// cutPower ends every process of the host. Workers that share a local disk share a host.
func (w *world) cutPower(k *worker) {
	struck := []*machine{k.machine}
	if w.kind == local {
		struck = w.machines
	}
	var left *memory.Store
	if w.kind != nfs {
		left = k.machine.disk.Crash(w.random)
	}
	for _, m := range struck {
		old := m.worker
		old.die()
		if m.off, m.disk, w.written = true, left, true; w.kind == nfs {
			m.client.dead = true
			m.client = w.newClient(m.host)
		}
		w.mend(m.name+" has power", func() { w.restart(old) })
	}
}

// mute keeps the worker from the supervisors, or them from it, or both, while its node runs on.
func (w *world) mute(k *worker) {
	var mends []func()
	way := w.random.IntN(6)
	for _, s := range w.supervisors {
		if way != 0 {
			mends = append(mends, w.cut(k.host, s.host))
		}
		if way != 1 {
			mends = append(mends, w.cut(s.host, k.host))
		}
	}
	w.mend(k.name+" and the supervisors are connected", mends...)
}

func (w *world) cutOneWay(k *worker) {
	from, to := k.host, pick(w, w.hosts[1:])
	if w.oneIn(3) {
		from = w.someSupervisor().host
	}
	if w.oneIn(2) {
		from, to = to, from
	}
	if from != to {
		w.note("%s cannot reach %s", from.name, to.name)
		w.mend(from.name+" reaches "+to.name, w.cut(from, to))
	}
}

// cutStorage also wakes whoever runs on the host when it is mended.
func (w *world) cutStorage(m *machine) (mend func()) {
	reconnect := w.cut(m.host, w.storage)
	return func() {
		reconnect()
		m.worker.thawed.notify()
	}
}

func (w *world) hang(k *worker) { w.mend("the storage of "+k.name+" answers", w.cutStorage(k.machine)) }

func (w *world) isolate(k *worker) {
	var mends []func()
	for _, h := range w.hosts[1:] {
		mends = append(mends, w.cut(k.host, h), w.cut(h, k.host))
	}
	if w.kind == nfs {
		mends = append(mends, w.cutStorage(k.machine))
	}
	w.mend(k.name+" is back on the network", mends...)
}

// strand leaves a dead process's writes and calls in a kernel that delivers them later.
func (w *world) strand(k *worker) {
	w.hang(k)
	w.after(w.upTo(50*time.Millisecond), nil, func() {
		if !k.dead && !w.healed {
			w.kill(k)
		}
	})
}

func (w *world) restartServer(*worker) {
	w.export.disk, w.written = w.export.disk.Crash(w.random), true
	for _, node := range w.export.inodes {
		node.version++
	}
	var mends []func()
	for _, m := range w.machines {
		m.client.resend()
		mends = append(mends, w.cutStorage(m))
	}
	w.mend("the file server is back", mends...)
}

func (w *world) failOperation(k *worker) {
	if k.failing = volume.OpSync; w.oneIn(2) {
		k.failing = pick(w, operations[1:5])
	}
}

// fill has something else take all of a disk, or nearly all.
func (w *world) fill(k *worker) {
	disk := w.diskOf(k.machine)
	disk.Occupy(0)
	space, _ := disk.Directory("").Space() // It cannot fail.
	disk.Occupy(space.Free - w.random.Int64N(1<<w.random.IntN(16)))
	w.crowded = true
	w.mend("the disk has room", func() { disk.Occupy(0) })
}

func (w *world) breakStreams(k *worker) {
	if t := k.tenure; t != nil && t.copies != nil {
		for _, x := range t.copies.wires {
			w.after(0, k.process, func() { x.End(errConnection) })
		}
	}
}

// someSupervisor is mostly the leader.
func (w *world) someSupervisor() *supervisor {
	if w.leader != nil && !w.oneIn(3) {
		return w.leader
	}
	return pick(w, w.supervisors)
}

func (w *world) killSupervisor(*worker) {
	s := w.someSupervisor()
	if s.dead {
		return
	}
	s.dead = true
	s.hangUp()
	w.mend(s.name+" is started", func() {
		if i := slices.Index(w.supervisors, s); i >= 0 {
			w.startSupervisor(i, s.host, s.state)
		}
	})
}

func (w *world) hasLeader(*worker) bool { return w.leader != nil && w.leader.awake() }

func (w *world) switchOver(*worker) {
	view := w.leader.view()
	if release, err := view.Switchover(view.State.Nodes[identity.Node], ""); err == nil {
		w.leader.propose([]state.Command{release}, func() {})
	}
}

// drain moves the node and its copy off a worker for a while.
func (w *world) drain(k *worker) {
	w.setDrained(k.machine, true)
	w.mend(k.name+" is undrained", func() { w.setDrained(k.machine, false) })
}

func (w *world) setDrained(m *machine, drained bool) {
	if record := w.state.Workers[m.name]; record != nil && record.Drained != drained {
		w.commit(state.SetDrained{Worker: m.name, Drained: drained})
		if s := w.leader; s != nil {
			w.after(0, s.process, func() { s.apply(w.state) })
		}
	}
}
