package mirror_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby/mirror"
)

// These disks do not keep what they were given.

// snapshot returns a disk as it is now, and has more records acknowledged.
func (w *world) snapshot(h *host) *memory.Store {
	old := h.store.Crash(nil)
	w.flows(10)
	w.rest()
	return old
}

// refuses grants an epoch, and fails unless it ends without acknowledging anything or harming a good copy.
func (w *world) refuses(h, good *host) error {
	w.t.Helper()
	w.quorumLost = true
	before, e := len(w.acknowledged), w.grant(h)
	w.run(20_000)
	w.quorumLost = false
	w.must(w.audit(good.store.Crash(nil).Layout()))
	if e.err == nil || len(w.acknowledged) > before {
		w.t.Fatalf("%s took over: %v", h.disk, e.err)
	}
	return e.err
}

func (w *world) recoversFrom(h *host) {
	w.t.Helper()
	w.must(w.grant(h).err)
	w.flows(5)
	w.rest()
	w.check()
}

func TestARolledBackSuccessorGivesWay(t *testing.T) {
	for _, takeovers := range []int{0, 2} {
		t.Run(fmt.Sprint(takeovers, "-takeovers-ago"), func(t *testing.T) {
			w := started(t, smallDisk, 0)
			bad, good := w.hosts[1], w.hosts[2]
			old := w.snapshot(bad)
			for range takeovers {
				w.recoversFrom(w.hosts[0])
			}
			w.restart(w.hosts[0], w.hosts[0].store)
			w.restart(bad, old)
			w.givesWay(bad, good)
		})
	}
}

func TestARolledBackSuccessorDoesNotOverwriteACopyThatHasJustLeftTheSet(t *testing.T) {
	w := started(t, smallDisk, 0)
	left, bad, good := w.hosts[0], w.hosts[1], w.hosts[2]
	w.restart(bad, w.snapshot(bad))
	w.restart(left, left.store)
	w.commit(func(s *pb.CopySet) { s.Copy(left.disk).InSync = false })
	good.cut = true
	if err := w.refuses(bad, left); !errors.Is(err, mirror.ErrBehind) || !left.replica.Promise().GetWhole() {
		t.Fatal(err, left.replica.Promise())
	}
	good.cut = false
	w.recoversFrom(good)
}

func TestARolledBackCopyWithNoWitnessIsRefusedByTheSetsPosition(t *testing.T) {
	w := started(t, smallDisk, 0)
	bad := w.hosts[1]
	old := w.snapshot(bad)
	f, err := openFlow(&w.senders, bad.store.Crash(nil).Layout(), 1000)
	w.must(err)
	defer f.Close()
	w.commit(func(s *pb.CopySet) { s.Confirmed = uint64(f.Confirmed()) })
	w.restart(bad, old)
	if err := w.grant(bad).err; !errors.Is(err, mirror.ErrBehind) {
		t.Fatal(err)
	}
	w.recoversFrom(w.hosts[2])
}

func TestARolledBackMemberIsNotWholeUntilItHasCaughtUp(t *testing.T) {
	w := started(t, smallDisk, 0)
	bad := w.hosts[1]
	w.restart(bad, w.snapshot(bad))
	w.quorumLost, w.starved = true, true
	if w.run(20_000); bad.replica.Promise().GetWhole() {
		t.Fatal("it could be promoted")
	}
	w.quorumLost, w.starved = false, false
	w.rest()
	w.recoversFrom(bad)
}

// Any disk, the owner's too, goes back to any earlier moment, and any member may be promoted next.
func TestRandomRollbacksLoseNothing(t *testing.T) {
	t.Parallel()
	for seed := range *seeds / 3 {
		w := newWorld(t, seed, 3, smallDisk)
		w.flows(1)
		for range 4 {
			w.rest()
			h := w.hosts[w.random.IntN(3)]
			w.run(w.random.IntN(3000))
			old := h.store.Crash(w.random)
			w.run(w.random.IntN(1 << (6 + w.random.IntN(9))))
			w.note("%s is rolled back", h.disk)
			w.restart(h, old)
			if w.run(w.random.IntN(500)); w.current().err != nil || w.random.IntN(2) == 0 {
				w.failOver()
			}
			w.flows(3)
			w.rest()
			w.check()
		}
	}
}

// lastBatch stops the owner just after an acknowledgement, before any copy can tell that its last batch was confirmed.
// It returns where that batch is on h.
func (w *world) lastBatch(h *host) (name string, from, to int) {
	logs := func() map[string]int {
		used := map[string]int{}
		for _, name := range h.store.Names() {
			if strings.HasPrefix(name, "flowfile/log-") {
				data, _ := volume.ReadFile(h.store.Directory(""), name)
				used[name] = len(bytes.TrimRight(data, "\x00"))
			}
		}
		return used
	}
	for acknowledged, before := len(w.acknowledged), logs(); len(w.acknowledged) == acknowledged; {
		w.step()
		now := logs()
		for log, used := range now {
			if used > before[log] {
				name, from, to = log, before[log], used
			}
		}
		before = now
	}
	w.restart(w.hosts[0], w.hosts[0].store)
	for _, s := range w.current().wires {
		s.batches = nil
	}
	return name, from, to
}

func TestALastBatchThatAnotherCopyHasWholeIsNoTornTail(t *testing.T) {
	for how, harm := range map[string]func([]byte){"flipped": func(b []byte) { b[len(b)-9] ^= 1 }, "dropped": func(b []byte) { clear(b) }} {
		for _, restarted := range []bool{false, true} {
			t.Run(fmt.Sprint(how, "-restarted-", restarted), func(t *testing.T) {
				w := started(t, largeDisk, 0)
				bad, good := w.hosts[1], w.hosts[2]
				name, from, to := w.lastBatch(bad)
				bad.store.Damage(name, func(data []byte) []byte { harm(data[from:to]); return data })
				if restarted {
					w.restart(bad, bad.store)
				}
				_ = w.refuses(bad, good)
				w.recoversFrom(good)
			})
		}
	}
}

// givesWay checks that bad disowns its copy as behind, that good takes over, and that bad can once it has caught up.
func (w *world) givesWay(bad, good *host) {
	w.t.Helper()
	if err := w.refuses(bad, good); !errors.Is(err, mirror.ErrBehind) || bad.replica.Promise().GetWhole() {
		w.t.Fatal(err, bad.replica.Promise())
	}
	w.recoversFrom(good)
	w.recoversFrom(bad)
}

// holed runs until a log file on h, counted from the newest, starts before the checkpoint. It returns h's disk with that
// file's first batch damaged, and without the checksums that would show it.
func (w *world) holed(h *host, age int) *memory.Store {
	for range 200 {
		w.flows(1)
		w.rest()
		disk := h.store.Crash(nil)
		var logs []string
		for _, name := range slices.Backward(disk.Names()) {
			data, _ := volume.ReadFile(disk.Directory(""), name)
			if strings.HasPrefix(name, "copy/catalog-") {
				w.must(disk.Directory("").Remove(name))
			} else if strings.HasPrefix(name, "flowfile/log-") && len(bytes.TrimRight(data, "\x00")) > 0 {
				logs = append(logs, name)
			}
		}
		if age >= len(logs) {
			continue
		}
		disk.Damage(logs[age], func(data []byte) []byte { data[40] ^= 1; return data })
		if log, err := journal.Read(disk.Directory("flowfile")); err == nil && len(log.Damage) == 0 && log.Torn == nil {
			return disk
		}
	}
	w.t.Fatal("no checkpoint fell there")
	return nil
}

// Provenance reads the log from before the checkpoint, so a takeover that needs none of that must still not spread its damage.
func TestASuccessorWithAHoleBeforeItsCheckpointGivesWay(t *testing.T) {
	for age, file := range []string{"open", "closed"} {
		t.Run(file, func(t *testing.T) {
			w := started(t, smallDisk, 0)
			bad, good := w.hosts[1], w.hosts[2]
			w.restart(bad, w.holed(bad, age))
			w.restart(w.hosts[0], w.hosts[0].store)
			w.givesWay(bad, good)
		})
	}
}

// leaveOnly drops every other copy from the in-sync set.
func (w *world) leaveOnly(only *host) {
	w.commit(func(s *pb.CopySet) {
		for _, c := range s.GetCopies() {
			c.InSync = c.GetDisk() == only.disk
		}
	})
}

func TestTheOnlyMemberGoesOnWithAHoleBeforeItsCheckpoint(t *testing.T) {
	w := started(t, smallDisk, 0)
	only := w.hosts[1]
	w.restart(only, w.holed(only, 0))
	w.restart(w.hosts[0], w.hosts[0].store)
	w.leaveOnly(only)
	w.recoversFrom(only)
}

func TestDamageBeforeAChecksumIsTakenIsStillFound(t *testing.T) {
	w := started(t, largeDisk, 0)
	owner := w.current().owner
	w.idle = true
	file, err := owner.Layout().Of(volume.Content)[0].FS.Create("fresh")
	w.must(err)
	_, err = file.Write(bytes.Repeat([]byte("fresh"), 20))
	w.must(err)
	w.hosts[0].store.Damage("content/fresh", flip)
	w.must(file.Close())
	w.run(5000)
	scrub(w.hosts[0])
	w.rest()
	for _, h := range w.hosts {
		if data, _ := volume.ReadFile(h.store.Directory("content"), "fresh"); !bytes.Equal(data, bytes.Repeat([]byte("fresh"), 20)) {
			t.Fatalf("%s has %q", h.disk, data)
		}
	}
}

func TestAReadThatMeetsDamageHasItRepaired(t *testing.T) {
	w := started(t, largeDisk, 3)
	e := w.current()
	for _, name := range e.host.store.Names() {
		if strings.HasPrefix(name, "content/content-") {
			e.host.store.Damage(name, func(data []byte) []byte {
				for i := 40; i < len(data); i += 50 {
					data[i] ^= 1
				}
				return data
			})
		}
	}
	e.yield = func(struct{}) bool {
		for _, s := range e.wires {
			w.carry(e, s)
		}
		return true
	}
	files, errs := e.flow.queued()
	if w.must(errors.Join(errs...)); len(files) == 0 {
		t.Fatal("nothing is queued")
	}
	for id, claim := range files {
		if data, err := io.ReadAll(e.flow.Content.Open(claim)); err != nil || !bytes.Equal(data, w.body(id)) {
			t.Fatalf("record %d: %v", id, err)
		}
	}
}

func TestNoOwnerOverwritesAnotherHistory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name                   string
		hadEpoch, had, offered uint64
		want                   error
	}{
		{"a copy that the promotion gave up", 5, 0, 5, nil},
		{"a copy that has run on since", 6, 0, 5, mirror.ErrForked},
		{"the promoted copy", 1006, 5, 0, mirror.ErrForked},
	} {
		disk := memory.New()
		r, err := mirror.OpenReplica("disk", disk.Layout(), disk.Directory("copy"))
		accept := func(epoch, forced uint64) error {
			_, _, err := r.Accept(&pb.MirrorHello{Disk: "disk", Attempt: 1, Promise: &pb.Promise{Epoch: epoch, Set: &pb.CopySet{Version: 1, Forced: forced}}})
			return err
		}
		if err = errors.Join(err, accept(c.hadEpoch, c.had), r.Discard(&pb.CopySet{Version: 9, Forced: c.offered}, 2000)); err != nil {
			t.Fatal(err)
		}
		discarded := r.Promise().GetDiscarded()
		if err := accept(2000, c.offered); !errors.Is(err, c.want) || discarded != (c.want == nil) {
			t.Errorf("%s: %v, and discarded: %t", c.name, err, discarded)
		}
	}
}

func TestACloneIsAnotherDiskAndRemembersTheVolumes(t *testing.T) {
	h := withCopy(t)
	h.Remember("node-7", "../node-8")
	if err := h.Probe(); err != nil {
		t.Fatal(err)
	}
	original := h.Disk()
	h.Close()
	clone := newHost(t, h.Path)
	clone.Worker = "other"
	if err := clone.Probe(); err != nil || clone.Disk() == original || !slices.Equal(clone.Volumes(), []string{"node-7"}) {
		t.Fatal(err, clone.Disk(), clone.Volumes())
	}
}
