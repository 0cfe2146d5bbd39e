// Package sim runs whole clusters from one seed, on a simulated clock, disk and network, and tries to make them lose data.
//
// The supervisors' state, detector and planner, the takeover, mirroring and the repositories are the product's own.
// Only the shells that give them goroutines, sockets and timers are replaced. docs/simulation.md has the details.
package sim

import (
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/internal/units"
	"github.com/understudy/understudy/node/store"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
	pb "github.com/understudy/understudy/proto"
)

const (
	// faultyTime is how long faults keep coming.
	faultyTime = 3 * time.Second
	// storeHaste is how much faster the repositories' clock runs, so that their slow timers fire within a history.
	storeHaste = 8
	// One history in thoroughShare has an audit after every step that wrote.
	thoroughShare = 1000
)

var (
	identity  = volume.Identity{Cluster: "sim", Node: "node-1"}
	wallStart = time.Unix(1_800_000_000, 0)
	silent    = slog.New(slog.DiscardHandler)
)

// kind is where a history keeps its volume.
type kind int

const (
	nfs kind = iota + 1
	local
	replicated
)

func (k kind) String() string {
	return [...]string{nfs: "shared (NFS)", local: "shared (one host's disk)", replicated: "replicated"}[k]
}

// Options says how closely a history is watched. They do not change what happens in it.
type Options struct {
	// Trace records the history.
	Trace bool
	// Thorough audits the disks after every step that wrote to one, and not only now and then.
	Thorough bool
}

// History is what came of one seed.
type History struct {
	Seed    uint64
	Failure error
	Counts  map[string]int
	Trace   []Line
}

// Line is one event of a trace. Details are the file operations and commits.
type Line struct {
	At     time.Duration
	Text   string
	Detail bool
}

func (l Line) String() string { return fmt.Sprintf("%9.4f  %s", l.At.Seconds(), l.Text) }

type world struct {
	clock
	raft
	random  *rand.Rand
	entropy io.Reader
	luck    *rand.Rand // The audits' own.

	// What the seed has made of this history.
	kind              kind
	settings          config.Settings
	nodeSettings      store.Settings
	capacity          int64
	pace              time.Duration // The usual latency of a disk or the network.
	sendGap, faultGap time.Duration
	largeBodies       int
	faults            []*fault

	hosts       []*host // The first is storage.
	storage     *host
	stuck       []func() // What to try again when a partition ends.
	export      *export
	machines    []*machine
	workers     []*worker // Of every run.
	runs        int
	supervisors []*supervisor

	ledger  ledger
	begun   uint64 // The highest epoch whose takeover has.
	mends   []func()
	backlog bool // The sink is stopped.
	crowded bool // A disk has been full.
	gaveWay bool // Provenance has since been seen to drop its oldest events.
	forgot  bool // Something durable has been taken back, or may not be.
	healed  bool
	leap    time.Duration // Of the repositories' clock.

	thorough, tracing bool
	written           bool // By the present step.
	risky             bool // It has ended a takeover, or removed a file while commits were unconfirmed.
	failure           error
	counts            map[string]int
	trace             []Line
}

// Run plays the history of one seed.
func Run(seed uint64, o Options) (h History) {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	source := rand.NewChaCha8(key)
	w := &world{
		random: rand.New(source), entropy: source, luck: rand.New(rand.NewPCG(seed, 0)),
		thorough: o.Thorough || seed%thoroughShare == thoroughShare-1, tracing: o.Trace, counts: map[string]int{},
	}
	defer func() {
		if cause := recover(); cause != nil {
			w.fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
		h = History{Seed: seed, Failure: w.failure, Counts: w.counts, Trace: w.trace}
	}()
	w.choose()
	w.build()
	w.play()
	w.tracing, w.counts["simulated seconds"] = false, int(w.now.Round(time.Second).Seconds())
	for _, k := range w.workers {
		k.dead = true
		k.unwind()
	}
	return h
}

// choose keeps every limit tiny, so that a few dozen records spill, roll the log, checkpoint and free content.
func (w *world) choose() {
	w.kind = pick(w, []kind{nfs, nfs, local, replicated, replicated})
	w.pace = pick(w, []time.Duration{100 * time.Microsecond, 400 * time.Microsecond, time.Millisecond})
	w.sendGap = pick(w, []time.Duration{40 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond})
	w.faultGap = pick(w, []time.Duration{300 * time.Millisecond, 600 * time.Millisecond, time.Second})
	if w.capacity = 512 << 10; w.oneIn(32) {
		w.capacity, w.largeBodies = 4<<20, 2
	}
	w.nodeSettings = store.Settings{MemoryLimit: 32 << 10 << w.random.IntN(2), NoArchive: !w.oneIn(4), KeyWindow: keyWindow}
	w.nodeSettings.ProvenanceMaxAge = 10_000 * time.Hour // Beyond the clock's leaps, so that every event must be there.
	w.settings = config.DefaultSettings()
	s := &w.settings
	s.MissedHeartbeats, s.Failback = 2+w.random.IntN(2), w.oneIn(8)
	s.StorageTimeout, s.ReleaseTimeout, s.CrashWindow = units.Duration(time.Second), units.Duration(time.Second), units.Duration(100*time.Millisecond)
	s.CopyTimeout = units.Duration(200 * time.Millisecond)
	s.Copies, s.MinCopies = pick(w, []int{3, 3, 3, 2}), pick(w, []int{2, 2, 2, 1})
	w.chooseFaults()
}

func (w *world) newDisk() *memory.Store {
	disk := memory.New()
	disk.SetCapacity(w.capacity)
	return disk
}

// giveDisk gives a worker an empty disk for its copies.
func (w *world) giveDisk(m *machine) {
	m.disk, m.diskID, m.volumes = w.newDisk(), pb.DiskID(m.name, fmt.Sprint(w.runs)), nil
}

func (w *world) build() {
	w.count("histories")
	w.count("histories: " + w.kind.String())
	w.note("the volume is %s; copies %d, min_copies %d", w.kind, w.settings.Copies, w.settings.MinCopies)
	root := &commit{}
	w.ledger = ledger{commits: []*commit{root}, confirmed: root}
	w.storage = w.newHost("storage")
	w.form()
	w.supervisors = make([]*supervisor, len(members))
	for i, name := range members {
		w.startSupervisor(i, w.newHost(name), w.state)
	}
	shared := w.newDisk()
	w.export = &export{disk: shared, inodes: map[string]*inode{}}
	for i := range 3 + w.random.IntN(2) {
		m := &machine{host: w.newHost(fmt.Sprint("w", i+1))}
		switch w.kind {
		case nfs:
			m.client = w.newClient(m.host)
		case local:
			m.disk = shared
		case replicated:
			w.giveDisk(m)
		}
		w.machines = append(w.machines, m)
		w.startWorker(m)
	}
	w.elect()
	w.every(electionInterval, nil, func() bool {
		w.elect()
		return true
	})
}

func (w *world) play() {
	for w.begun == 0 && w.now < faultyTime {
		w.step()
	}
	w.send()
	w.after(w.upTo(w.faultGap), nil, w.harm)
	for range 3 {
		w.backlog = w.oneIn(2)
		w.runFor(faultyTime / 3)
	}
	if w.failure == nil {
		w.heal()
	}
}

// runFor audits the disks at random steps, a few times in a history, and mostly after the risky ones.
func (w *world) runFor(d time.Duration) {
	for end := w.now + d; w.now < end && w.failure == nil; {
		w.step()
		if w.written && (w.thorough || !w.healed && w.luck.IntN(1000) == 0) || w.risky && w.luck.IntN(8) == 0 {
			w.audit(w.thorough)
		}
		w.written, w.risky = false, false
	}
}

func (w *world) storeOptions(layout volume.Layout, epoch uint64, entropy io.Reader) store.Options {
	return store.Options{
		Claim: volume.Claim{Identity: identity, Layout: layout, Epoch: epoch, Random: entropy}, Settings: w.nodeSettings,
		Now: func() time.Time { return wallStart.Add(storeHaste*w.now + w.leap) }, Logger: silent,
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d))) + 1
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) count(what string) { w.counts[what]++ }

// fail keeps the first failure, and ends the history after the present step.
func (w *world) fail(err error) {
	if w.failure == nil {
		w.failure = err
		w.note("FAILED: %v", err)
		w.tracing = false
	}
}

func (w *world) note(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, Line{At: w.now, Text: fmt.Sprintf(format, args...)})
	}
}

func (w *world) detail(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, Line{At: w.now, Text: fmt.Sprintf(format, args...), Detail: true})
	}
}
