package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby/mirror"
)

var errSuperseded = errors.New("a later epoch has been granted")

// machine is a worker's host, and what outlives its processes.
type machine struct {
	*host
	off     bool
	disk    *memory.Store // Its own if the volume is replicated, and everybody's if it is local.
	diskID  string        // Set if the volume is replicated.
	volumes []string      // The nodes that its disk knows to have a volume.
	suspect bool          // Its disk has lost what it had synced, and may not have caught up.
	client  *client       // Set if it is on NFS.
	worker  *worker       // The latest.
}

func (w *world) machineAt(address string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == address })]
}

// worker is the shell that package standby puts round a node: heartbeats, orders and tenures.
type worker struct {
	*process
	w       *world
	machine *machine
	hello   *pb.Hello
	streams []*stream
	changed func() // Sends a heartbeat at once.
	beats   uint64
	proven  time.Duration // When its storage last answered.
	thawed  *signal       // Its storage may answer again.

	tenure  *tenure   // The one that it reports, or nil.
	tenures []*tenure // All that it has begun.
	highest uint64
	opened  bool
	replica *mirror.Replica // Nil until it could be read.

	descriptors []*descriptor

	traps   []*trap
	failing volume.Operation // The next of this kind fails.
	hurt    bool             // One has.
}

func (w *world) startWorker(m *machine) {
	w.runs++
	k := &worker{process: &process{name: m.name, host: m.host}, w: w, machine: m, streams: make([]*stream, len(members))}
	k.hello = &pb.Hello{
		Name: m.name, Incarnation: fmt.Sprint("run-", w.runs), Address: m.name, Host: m.name, MaxNodes: 1,
		Engines: []*pb.EngineSupport{{Name: config.DefaultEngine, Formats: []uint32{volume.FormatVersion}}},
	}
	k.changed, k.thawed = w.soon(w.pace/4, k.process, k.beat), w.newSignal(k.process)
	m.worker, m.off = k, false
	w.workers = append(w.workers, k)
	if w.kind == replicated {
		k.tendReplica()
	}
	k.changed()
	w.every(time.Duration(w.settings.Heartbeat), k.process, func() bool {
		k.beat()
		return true
	})
}

func (k *worker) hasStorage() bool { return k.host.reaches(k.w.storage) }

// die may be called from within the process's own code, so its tasks are unwound later.
func (k *worker) die() {
	k.dead = true
	k.w.after(0, nil, k.unwind)
}

func (k *worker) unwind() {
	for _, t := range k.tenures {
		t.abort(errDead)
	}
	for _, t := range k.tasks {
		t.stop()
	}
	k.tenures, k.tasks = nil, nil
}

func (k *worker) beat() {
	w := k.w
	if k.beats++; k.hasStorage() {
		k.proven = w.now
	}
	beat := &pb.Heartbeat{
		IntervalMs: pb.Millis(time.Duration(w.settings.Heartbeat)), Sequence: k.beats,
		Storage: []*pb.StorageHealth{{Name: config.DefaultStorage, AgeMs: pb.Millis(w.now - k.proven), Disk: k.machine.diskID, Volumes: k.machine.volumes}},
		Held:    k.held(),
	}
	if k.tenure != nil {
		beat.Reports = []*pb.Report{k.tenure.report()}
	}
	for i, s := range w.supervisors {
		if (k.streams[i] == nil || k.streams[i].supervisor != s) && s.awake() && k.host.talksTo(s.host) {
			k.streams[i] = s.accept(k)
		}
		if c := k.streams[i]; c != nil {
			c.up.repeat(func() { c.hear(beat) })
		}
	}
}

func (k *worker) obey(o *pb.Order) {
	switch held := k.tenure; {
	case o.GetKind() == pb.OrderKind_ORDER_KIND_DISCARD:
		k.discard(o)
	case held != nil && o.GetEpoch() < held.epoch:
	case o.GetKind() == pb.OrderKind_ORDER_KIND_FORGET:
		if held != nil {
			held.abort(errSuperseded)
			k.tenure = nil
			k.changed()
		}
	case held != nil && o.GetEpoch() == held.epoch:
		if o.GetVersion() > held.order.GetVersion() {
			held.order = o
			held.follow()
		}
	default:
		if held != nil {
			held.abort(errSuperseded)
		}
		k.begin(o)
	}
}
