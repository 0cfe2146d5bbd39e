package mirror_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/understudy/understudy/node/store"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
)

// A crash takes a copy's newest checksums. Damage that they would have shown must not reach the other copies.

// blackout cuts every host's power, with the flow at rest.
func (w *world) blackout() {
	w.rest()
	for _, h := range w.hosts {
		w.restart(h, h.store.Crash(nil))
	}
}

// newestBody acknowledges records until the last is still queued, and no checkpoint has followed it. It returns where that is.
func (w *world) newestBody() (name string, offset int64) {
	for range 100 {
		before := checkpoints(w.hosts[0].store)
		w.flows(1)
		w.rest()
		claims, errs := w.current().flow.queued()
		w.must(errors.Join(errs...))
		if claim, queued := claims[w.acknowledged[len(w.acknowledged)-1]]; queued && slices.Equal(before, checkpoints(w.hosts[0].store)) {
			return "content/" + volume.Name("content", claim.File.Epoch, uint64(claim.File.Number)), claim.Offset + claim.Body - 1
		}
	}
	w.t.Fatal("a checkpoint followed every record")
	return "", 0
}

func checkpoints(disk *memory.Store) []string {
	return slices.DeleteFunc(disk.Names(), func(name string) bool { return !strings.HasPrefix(name, "flowfile/checkpoint-") })
}

func TestASuccessorWhoseNewestContentIsDamagedGivesWay(t *testing.T) {
	for how, harm := range map[string]func(data []byte, at int64) []byte{
		"flipped": func(data []byte, at int64) []byte { data[at] ^= 1; return data },
		"cut":     func(data []byte, at int64) []byte { return data[:at] },
	} {
		t.Run(how, func(t *testing.T) {
			w := started(t, largeDisk, 0)
			bad, good := w.hosts[1], w.hosts[2]
			name, at := w.newestBody()
			w.blackout()
			bad.store.Damage(name, func(data []byte) []byte { return harm(data, at) })
			w.restart(bad, bad.store)
			w.givesWay(bad, good)
		})
	}
}

func TestTheOnlyMemberGoesOnWithDamagedContentAndNobodyGivesWayForItLater(t *testing.T) {
	w := started(t, largeDisk, 0)
	only := w.hosts[1]
	name, at := w.newestBody()
	w.blackout()
	only.store.Damage(name, func(data []byte) []byte { return data[:at] })
	w.restart(only, only.store)
	w.leaveOnly(only)
	w.idle = true
	w.must(w.grant(only).err)
	w.blackout()
	w.must(w.grant(w.hosts[2]).err)
	w.flows(5)
}

// After a blackout a bit flips near the end of any one file, and that copy is offered the node first.
func TestNoDamageSpreadsFromACopyThatHasCrashed(t *testing.T) {
	t.Parallel()
	for seed := range *seeds * 3 {
		w := newWorld(t, seed, 3, smallDisk)
		w.flows(1 + w.random.IntN(150))
		bad := w.random.IntN(3)
		if w.rest(); bad != 0 && seed%2 == 0 {
			w.note("the copy is rebuilt, and gets every file by catch-up")
			w.restart(w.hosts[bad], memory.New())
		}
		w.blackout()
		names := slices.DeleteFunc(volumeFiles(w.hosts[bad].store), func(name string) bool {
			return strings.Contains(name, "identity") || strings.Contains(name, "/epochs/")
		})
		name := names[w.random.IntN(len(names))]
		w.note("seed %d: %s is damaged on %s", seed, name, w.hosts[bad].disk)
		w.hosts[bad].store.Damage(name, func(data []byte) []byte {
			if used := len(bytes.TrimRight(data, "\x00")); used > 0 {
				data[used-1-w.random.IntN(min(used, 200))] ^= 1
			}
			return data
		})
		w.idle, w.quorumLost = true, true
		w.grant(w.hosts[bad])
		w.run(20_000)
		// Until a scrub, the damage may stay where it is.
		for _, h := range slices.Delete(slices.Clone(w.hosts), bad, bad+1) {
			found, err := store.Verify(t.Context(), store.Target{Identity: identity, Layout: h.store.Crash(nil).Layout()})
			w.must(errors.Join(append(found.Damage, err)...))
			w.must(w.audit(h.store.Crash(nil).Layout()))
		}
		w.idle, w.quorumLost = false, false
		w.must(w.grant(w.hosts[(bad+1)%3]).err)
		w.flows(3)
	}
}
