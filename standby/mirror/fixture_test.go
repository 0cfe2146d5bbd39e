package mirror_test

import (
	"archive/zip"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby/mirror"
)

var record = flag.String("record", "", "write a disk of today's format to this new zip `file`")

// A stored disk is never written again: a later format gets a file of its own.
const (
	version1        = "testdata/version1.zip"
	version1Disk    = "w1/deejssyedz6gstvs"
	version1Epoch   = 3
	version1Records = 10
	// version1Large spans several blocks.
	version1Large = "content/content-0000000003-000000000002"
)

// storedSet has a value in every field.
func storedSet(disk string) *pb.CopySet {
	return &pb.CopySet{
		Volume: "v", Version: 5, MinCopies: 1, TimeoutMs: 1500, CatchUpRate: 64 << 20, ScrubIntervalMs: 86_400_000,
		Seed: disk, Confirmed: 4, Forced: 2, Proof: []byte("proof"),
		Copies: []*pb.Copy{
			{Disk: disk, Worker: "w1", Address: "127.0.0.1:7001", InSync: true, Wanted: true},
			{Disk: "lost", Worker: "w2", LeftUnixMs: 1_800_000_000_000, LeftPosition: 3},
		},
	}
}

func TestVersion1OpensWhole(t *testing.T) {
	if *record != "" {
		recordDisk(t, *record)
	}
	w, h := &world{t: t}, storedHost(t)
	w.must(h.Probe())
	disk, held := h.Held()
	want := &pb.HeldCopy{
		Node: identity.Node, Disk: version1Disk,
		Promise: &pb.Promise{Epoch: version1Epoch, Owner: version1Disk, Set: storedSet(version1Disk), Whole: true},
	}
	if disk != version1Disk || len(held) != 1 || !proto.Equal(held[0], want) {
		t.Fatalf("disk %q holds %v", disk, held)
	}
	if !slices.Equal(h.Volumes(), []string{identity.Node, "node-2"}) {
		t.Errorf("it remembers the volumes %v", h.Volumes())
	}

	set := storedSet(disk)
	set.Version, set.Seed = set.GetVersion()+1, "" // A seed would be owned whatever it held.
	owner, err := h.Own(t.Context(), identity.Node, version1Epoch+1, set)
	w.must(err)
	defer owner.End(errLost)
	w.largeEvery = version1Records
	for id := range version1Records {
		w.acknowledged = append(w.acknowledged, id+1)
	}
	w.must(w.audit(owner.Layout()))
}

// A catalog that cannot be read counts as empty, without an error. Only damage shows that its checksums are in use.
func TestVersion1ChecksumsFindDamage(t *testing.T) {
	w, h := &world{t: t}, storedHost(t)
	r := replicaOn(w, h, version1Disk)
	if damage := scrub(&host{replica: r}); len(damage) > 0 {
		t.Fatal(damage)
	}
	flipped := func(path string, offset int) {
		t.Helper()
		sound, err := os.ReadFile(path)
		w.must(err)
		harmed := slices.Clone(sound)
		harmed[offset] ^= 1
		w.must(os.WriteFile(path, harmed, 0o600))
		damage := scrub(&host{replica: r})
		if found, ok := errors.AsType[*frame.DamageError](errors.Join(damage...)); len(damage) != 1 || !ok || found.File != path {
			t.Errorf("after a flip at %d of %s, the scrub found %v", offset, path, damage)
		}
		w.must(os.WriteFile(path, sound, 0o600))
	}
	for _, d := range h.Layout(identity.Node) {
		w.must(filepath.WalkDir(d.FS.String(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				flipped(path, 0)
			}
			return err
		}))
	}
	flipped(filepath.Join(h.Path, identity.Node, version1Large), 600_000)
}

// storedHost returns a host that has yet to load its copy of the fixture.
func storedHost(t *testing.T) *mirror.Host {
	t.Helper()
	w, h := &world{t: t}, newHost(t, t.TempDir())
	h.Worker = "w1"
	archive, err := zip.OpenReader(version1)
	w.must(err)
	w.must(errors.Join(os.CopyFS(h.Path, archive), archive.Close()))
	return h
}

// replicaOn opens the copy by itself, since a host settles and scrubs only by the clock.
func replicaOn(w *world, h *mirror.Host, disk string) *mirror.Replica {
	r, err := mirror.OpenReplica(disk, h.Layout(identity.Node), volume.Disk(filepath.Join(h.Path, identity.Node, "copy")))
	w.must(err)
	w.t.Cleanup(r.Close)
	return r
}

func recordDisk(t *testing.T, path string) {
	t.Helper()
	w, h := &world{t: t, senders: senders{largeEvery: version1Records}}, newHost(t, t.TempDir())
	h.Worker = "w1"
	w.must(h.Probe())
	h.Remember(identity.Node, "node-2")
	w.must(h.Probe())
	r := replicaOn(w, h, h.Disk())
	owner, err := mirror.NewOwner(r, version1Epoch, storedSet(h.Disk()), &epoch{})
	w.must(err)
	f, err := openFlow(&w.senders, owner.Layout(), version1Epoch)
	w.must(err)
	for range version1Records {
		w.must(errors.Join(f.receive(), f.sync()))
		r.Settle() // Each adds changes to the catalog.
	}
	w.must(errors.Join(f.deliver(), f.sync(), f.Project(), f.Maintain()))
	r.Settle()
	owner.End(errLost)
	f.Close()
	for _, d := range h.Layout(identity.Node) {
		w.must(os.RemoveAll(volume.Path(d.FS, "reserve")))
	}
	file, err := os.Create(path)
	w.must(err)
	archive := zip.NewWriter(file)
	w.must(errors.Join(archive.AddFS(os.DirFS(h.Path)), archive.Close(), file.Close()))
	t.Logf("recorded disk %s", h.Disk())
}
