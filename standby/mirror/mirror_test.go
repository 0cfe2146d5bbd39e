package mirror_test

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby/mirror"
)

const (
	// On a small disk files are tiny, so that a few dozen records roll the log, checkpoint and free content.
	smallDisk = 1 << 20
	largeDisk = 128 << 20
)

var seeds = flag.Uint64("seeds", 24, "how many random histories to run")

// failOver promotes an in-sync copy at random, whether or not the owner has failed.
func (w *world) failOver() {
	members := slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return !w.inSync(h) || !h.replica.Promise().GetWhole() })
	w.must(w.grant(members[w.random.IntN(len(members))]).err)
}

// started returns a world of three copies in sync, with some records stored.
func started(t *testing.T, capacity int64, largeEvery int) *world {
	t.Parallel()
	w := newWorld(t, 1, 3, capacity)
	w.largeEvery = largeEvery
	w.flows(40)
	w.rest()
	return w
}

// stalls fails if anything is acknowledged beyond what the copies have answered already.
func (w *world) stalls() {
	w.t.Helper()
	w.run(2000)
	before := len(w.acknowledged)
	if w.run(20_000); len(w.acknowledged) != before {
		w.t.Fatalf("%d records were acknowledged", len(w.acknowledged)-before)
	}
}

func (w *world) sentDuring(work func()) int64 {
	before := w.sent
	w.idle = true
	work()
	w.rest()
	return w.sent - before
}

// catchUp runs one link, and nothing else, for some ticks. It returns the bytes sent.
func (w *world) catchUp(owner *mirror.Owner, disk string, to *mirror.Replica, ticks int) (sent int) {
	l := owner.Connect(identity.Node, disk)
	session, answer, err := to.Accept(l.Next().GetHello())
	w.must(err)
	l.Receive(answer)
	for range ticks {
		owner.Tick()
		for l.CatchUp() {
			continue
		}
		for batch := l.Next(); batch != nil; batch = l.Next() {
			sent += proto.Size(batch)
			answer, err = session.Apply(batch)
			w.must(err)
			l.Receive(answer)
		}
	}
	return sent
}

func TestOnlyWhatDiffersIsSent(t *testing.T) {
	w := started(t, largeDisk, 1)
	var stored int64
	for _, d := range w.hosts[0].store.Layout().Of(volume.Content) {
		entries, _ := d.FS.List("")
		for _, entry := range entries {
			stored += entry.Size
		}
	}
	if stored < 5<<20 {
		t.Fatalf("only %d bytes are stored", stored)
	}
	for _, h := range w.hosts {
		h.replica.Settle()
	}
	const most = 64 << 10
	if sent := w.sentDuring(func() { w.restart(w.hosts[2], w.hosts[2].store); w.run(5000) }); sent > most {
		t.Errorf("a restart sent %d bytes of %d", sent, stored)
	}
	if sent := w.sentDuring(func() { w.grant(w.hosts[1]) }); sent > most {
		t.Errorf("a takeover sent %d bytes of %d", sent, stored)
	}
}

func TestACatchUpKeepsToItsRateAndShowsProgress(t *testing.T) {
	w := started(t, largeDisk, 1)
	const rate = 1 << 20
	w.idle = true
	w.commit(func(s *pb.CopySet) {
		s.CatchUpRate, s.Copies = rate, append(s.Copies, &pb.Copy{Disk: "new", Wanted: true})
	})
	owner := w.current().owner
	owner.Follow(w.set)
	owner.Tick()
	h := &host{disk: "new", store: memory.New()}
	w.boot(h)
	sent := w.catchUp(owner, h.disk, h.replica, 20)
	c := owner.Report().Copy(h.disk)
	if sent < 3*rate/2 || sent > 5*rate/2 || c.GetDoneBytes() < 3*rate/2 || c.GetTotalBytes() <= c.GetDoneBytes() || c.GetState() != pb.CopyState_COPY_STATE_CATCHING_UP || c.GetProposed() {
		t.Fatalf("after two seconds and %d bytes: %v", sent, c)
	}
}

func TestASlowCopyIsDroppedAndRejoins(t *testing.T) {
	w := started(t, smallDisk, 0)
	w.hosts[2].cut = true
	w.flows(20)
	if w.inSync(w.hosts[2]) {
		t.Fatal("records flow without a copy that is in sync")
	}
	w.hosts[2].cut = false
	w.rest()
	w.check()
}

func TestWithoutAQuorumAFailedCopyStopsTheNode(t *testing.T) {
	w := started(t, smallDisk, 0)
	w.quorumLost, w.hosts[2].cut = true, true
	if w.stalls(); w.current().owner.Pressure() == nil {
		t.Fatal("ingest is not refused")
	}
	w.quorumLost = false
	w.flows(5)
}

func TestBelowMinCopiesNothingIsConfirmed(t *testing.T) {
	w := started(t, smallDisk, 0)
	w.hosts[1].cut, w.hosts[2].cut = true, true
	w.stalls()
	if err := w.current().owner.Pressure(); w.set.InSync() != 2 || err == nil || !strings.Contains(err.Error(), "min_copies is 2") {
		t.Fatalf("%v: %v", w.set, err)
	}
	// The one that was dropped can stand in for the one that could not be.
	w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return !w.inSync(h) })].cut = false
	w.flows(5)
	w.check()
}

func TestAProposedCopyIsWaitedForUntilTheOutcomeIsKnown(t *testing.T) {
	w := started(t, smallDisk, 0)
	h, owner := w.hosts[2], w.current().owner
	w.quorumLost = true
	w.commit(func(s *pb.CopySet) { s.Copy(h.disk).InSync = false })
	w.until("it is proposed", func() bool { return owner.Report().Copy(h.disk).GetProposed() })
	h.cut = true
	for _, s := range w.current().wires {
		s.link.End(errLost)
	}
	w.stalls()
	w.quorumLost = false
	w.flows(5)
	w.check()
}

func TestACopyWhoseDiskFillsIsDroppedAndReturns(t *testing.T) {
	w := started(t, largeDisk, 0)
	h := w.hosts[2]
	h.store.SetCapacity(0)
	w.until("it is dropped", func() bool { return !w.inSync(h) })
	w.flows(20)
	h.store.SetCapacity(largeDisk)
	w.rest()
	w.check()
}

func TestANewOwnerConfirmsNothingUntilEveryMemberMatches(t *testing.T) {
	w := started(t, smallDisk, 0)
	w.quorumLost, w.starved = true, true
	w.grant(w.hosts[1])
	w.stalls()
	w.starved = false
	w.flows(5)
	w.check()
}

func TestADeposedOwnerFailsItsFenceCheck(t *testing.T) {
	w := started(t, smallDisk, 0)
	old := w.current()
	w.idle, old.host.cut = true, true
	w.commit(func(s *pb.CopySet) { s.Copy(old.host.disk).InSync, s.Copy(old.host.disk).Wanted = false, false })
	w.grant(w.hosts[1])
	w.run(5000)
	// The copies remember the new epoch through a power cut.
	for _, h := range w.hosts[1:] {
		w.restart(h, h.store.Crash(nil))
	}
	old.host.cut = false
	old.yield = func(struct{}) bool {
		w.connect(old)
		for _, s := range old.wires {
			w.carry(old, s)
		}
		return true
	}
	_, err := old.owner.Layout().Of(volume.FlowFile)[0].FS.Open("epochs/1")
	if higher, ok := errors.AsType[*volume.HigherEpochError](err); !errors.Is(err, volume.ErrFenced) || !ok || higher.Highest != 2 {
		t.Fatal(err)
	}
}

func firstFile(t *testing.T, h *host, prefix string) string {
	t.Helper()
	names := h.store.Names()
	i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) })
	if i < 0 {
		t.Fatalf("no %s in %v", prefix, names)
	}
	return names[i]
}

func flip(data []byte) []byte {
	data[min(40, len(data)-1)] ^= 1
	return data
}

func TestOnlyAWholeInSyncCopyOfTheVolumeIsPromoted(t *testing.T) {
	w := started(t, smallDisk, 0)
	h := w.hosts[1]
	own := func(change func(*pb.CopySet)) error {
		saved := w.set
		defer func() { w.set = saved }()
		w.commit(change)
		_, err := mirror.NewOwner(h.replica, 9, w.set, &epoch{})
		return err
	}
	if err := own(func(s *pb.CopySet) { s.Copy(h.disk).InSync = false }); err == nil {
		t.Error("a stale copy was promoted")
	}
	if err := own(func(s *pb.CopySet) { s.Volume, s.Seed = "another", h.disk }); !errors.Is(err, mirror.ErrForeign) {
		t.Errorf("as another volume: %v", err)
	}
	w.must(h.store.Directory("").Remove(firstFile(t, h, "content/content-")))
	for range 2 {
		w.restart(h, h.store)
		if err := own(func(*pb.CopySet) {}); !errors.Is(err, mirror.ErrNotWhole) {
			t.Errorf("with a file missing: %v", err)
		}
	}
	w.rest()
	w.must(w.grant(h).err)
	w.flows(5)
	w.check()
}

func scrub(h *host) (damage []error) {
	for _, err := range h.replica.Scrub() {
		if err != nil {
			damage = append(damage, err)
		}
	}
	return damage
}

func TestTheScrubHasDamageRepairedFromAGoodCopy(t *testing.T) {
	w := started(t, largeDisk, 3)
	for i, harm := range []func([]byte) []byte{flip, func(data []byte) []byte { return data[:len(data)/3] }} {
		name := []string{"flipped", "cut"}[i]
		for _, h := range w.hosts[:2] {
			h.replica.Settle()
			file := firstFile(t, h, "content/content-")
			h.store.Damage(file, harm)
			if damage := scrub(h); len(damage) == 0 || !frame.IsDamage(damage[0]) || !strings.Contains(damage[0].Error(), file) {
				t.Fatalf("%s on %s: the scrub found %v", name, h.disk, damage)
			}
			w.rest()
			if damaged, repaired := h.replica.Damage(); damaged != 0 || repaired == 0 || len(scrub(h)) > 0 {
				t.Fatalf("%s on %s: %d blocks are damaged and %d repaired", name, h.disk, damaged, repaired)
			}
			w.check()
		}
	}
}

// Damage that the scrub has not come to yet must not spread from a new owner, be it in a sealed file or an open one.
func TestADamagedSuccessorLeavesTheOtherCopiesAlone(t *testing.T) {
	for _, prefix := range []string{"flowfile/manifest-", "flowfile/log-", "content/content-"} {
		t.Run(prefix, func(t *testing.T) {
			w := started(t, largeDisk, 0)
			bad, good := w.hosts[1], w.hosts[2]
			bad.replica.Settle()
			for _, name := range bad.store.Names() {
				if strings.HasPrefix(name, prefix) {
					bad.store.Damage(name, flip)
				}
			}
			w.restart(w.hosts[0], w.hosts[0].store)
			e := w.grant(bad)
			if w.run(20_000); !frame.IsDamage(e.err) {
				t.Fatalf("the damaged copy's epoch: %v", e.err)
			}
			w.must(w.grant(good).err)
			scrub(bad)
			w.flows(5)
			w.rest()
			w.check()
		})
	}
}

func TestACatchUpDoesNotSpreadDamage(t *testing.T) {
	w := started(t, largeDisk, 3)
	owner, empty := w.hosts[0], w.hosts[2]
	owner.replica.Settle()
	owner.store.Damage(firstFile(t, owner, "content/content-"), flip)
	w.commit(func(s *pb.CopySet) { s.Copy(empty.disk).InSync = false })
	w.restart(empty, memory.New())
	w.rest()
	w.check()
}

func TestTheOwnerSeesTheFullestDisk(t *testing.T) {
	w := started(t, largeDisk, 0)
	space, _ := w.hosts[2].store.Directory("").Space()
	w.idle = true
	w.hosts[2].store.SetCapacity(space.Used + 1<<20)
	w.until("the disk shows as low", func() bool {
		space, err := w.current().owner.Layout().Of(volume.Content)[0].FS.Space()
		return err == nil && space.Free <= 1<<20
	})
}

func TestADiscardedCopyKeepsItsPromise(t *testing.T) {
	w := started(t, smallDisk, 0)
	w.grant(w.hosts[1])
	w.rest()
	h, stale := w.hosts[2], w.set
	w.current().owner.Follow(stale)
	w.run(2000)
	if w.must(h.replica.Discard(stale, 2)); len(volumeFiles(h.store)) == 0 {
		t.Fatal("an order that is no newer than the copy deleted it")
	}
	w.commit(func(s *pb.CopySet) { s.Copies = s.GetCopies()[:2] })
	if w.must(h.replica.Discard(w.set, 2)); len(volumeFiles(h.store)) > 0 {
		t.Fatalf("%v are left", volumeFiles(h.store))
	}
	w.restart(h, h.store.Crash(nil))
	session, answer, err := h.replica.Accept(&pb.MirrorHello{Disk: h.disk, Attempt: 99, Promise: &pb.Promise{Epoch: 1, Set: stale}})
	if session != nil || answer.GetHigherEpoch() != 2 || err != nil {
		t.Fatal(answer, err)
	}
}

func TestADiscardThatAPowerCutUndoesIsDoneAgain(t *testing.T) {
	w := started(t, smallDisk, 0)
	h := w.hosts[2]
	w.commit(func(s *pb.CopySet) { s.Copies = s.GetCopies()[:2] })
	w.must(h.replica.Discard(w.set, 1))
	w.must(volume.WriteFile(h.store.Directory("content"), volume.IdentityFile, nil))
	if w.restart(h, h.store); h.replica.Promise().GetDiscarded() {
		t.Fatal("the supervisors will not hear of its files")
	}
	w.must(h.replica.Discard(w.set, 1))
	if w.restart(h, h.store); !h.replica.Promise().GetDiscarded() || len(volumeFiles(h.store)) > 0 {
		t.Fatal(h.replica.Promise(), volumeFiles(h.store))
	}
}

// A new node's first owner dies when another disk has only some of its files, and that disk is the next seed.
func TestANewSeedDropsPartOfAnEarlierOnesFilesUnlessItIsForced(t *testing.T) {
	t.Parallel()
	for _, forced := range []uint64{0, 1} {
		w := newWorld(t, 1, 3, smallDisk)
		h := w.hosts[1]
		w.starved = true
		w.commit(func(s *pb.CopySet) { s.MinCopies = 1 }) // So the owner goes on to make files, which the copy gets first.
		w.until("it has a manifest", func() bool {
			return slices.ContainsFunc(h.store.Names(), func(name string) bool { return strings.HasPrefix(name, "flowfile/manifest-") })
		})
		w.starved, w.acknowledged = false, nil // A real node takes no data until it is known to be formatted.
		w.restart(w.hosts[0], w.hosts[0].store)
		w.commit(func(s *pb.CopySet) {
			s.Seed, s.Forced, s.MinCopies = h.disk, forced, 2
			s.Copy(h.disk).InSync, s.Copy(w.hosts[0].disk).InSync = true, false
		})
		if forced == 0 {
			w.recoversFrom(h)
		} else if w.must(w.grant(h).err); len(volumeFiles(h.store)) == 0 {
			t.Error("a forced promotion deleted what the copy had")
		}
	}
}

func TestBadOperationsAreRefused(t *testing.T) {
	t.Parallel()
	disk := memory.New()
	r, err := mirror.OpenReplica("disk", disk.Layout(), disk.Directory("copy"))
	if err != nil {
		t.Fatal(err)
	}
	hello := &pb.MirrorHello{Disk: "other", Attempt: 1, Promise: &pb.Promise{Epoch: 1, Set: &pb.CopySet{Volume: "v"}}}
	if _, _, err := r.Accept(hello); err == nil {
		t.Fatal("a stream for another disk was accepted")
	}
	hello.Disk = "disk"
	session, _, err := r.Accept(hello)
	if err != nil {
		t.Fatal(err)
	}
	const write = pb.MirrorVerb_MIRROR_VERB_WRITE
	for _, op := range []*pb.MirrorOperation{
		{Verb: write, Path: "content/default/../../copy/promise"}, {Verb: write, Path: "/content/default/a"}, {Verb: write, Path: "content/fast/a"},
		{Verb: write, Path: "content/default"}, {Verb: write, Path: "content/default/a", Offset: -1}, {Verb: 99, Path: "content/default/a"},
	} {
		if _, err := session.Apply(&pb.MirrorBatch{Operations: []*pb.MirrorOperation{op}}); err == nil || len(volumeFiles(disk)) > 0 {
			t.Errorf("%v: %v, leaving %v", op, err, volumeFiles(disk))
		}
	}
}

// Supervisors that find a promise take the node to have run, and no longer allow an empty volume.
func TestACopyWhoseFirstTakeoverWasCutShortMayStillBeFormatted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 3, smallDisk)
	h := w.hosts[0]
	w.restart(h, h.store)
	_, err := volume.Probe(w.grant(h).owner.Layout(), identity, false)
	w.must(err)
	w.flows(1)
	for _, name := range volumeFiles(h.store) {
		w.must(h.store.Directory("").Remove(name))
	}
	if e := w.grant(h); e.err == nil {
		if _, err := volume.Probe(e.owner.Layout(), identity, false); !errors.Is(err, volume.ErrEmpty) {
			t.Fatalf("a copy that has run and was emptied: %v", err)
		}
	}
}
