package mirror_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby/mirror"
)

func newHost(t *testing.T, path string) *mirror.Host {
	h := &mirror.Host{HostOptions: mirror.HostOptions{
		Path: path, Layout: func(node string) volume.Layout { return volume.Under(filepath.Join(path, node)) },
		Changed: func() {}, Log: slog.New(slog.DiscardHandler),
	}}
	t.Cleanup(h.Close)
	return h
}

// withCopy returns a host whose disk holds the only copy of a volume.
func withCopy(t *testing.T) *mirror.Host {
	t.Helper()
	h := newHost(t, t.TempDir())
	if err := h.Probe(); err != nil {
		t.Fatal(err)
	}
	owner, err := h.Own(t.Context(), "node-1", 1, &pb.CopySet{Version: 1, MinCopies: 1, Seed: h.Disk(), Copies: []*pb.Copy{{Disk: h.Disk(), InSync: true}}})
	if err != nil {
		t.Fatal(err)
	}
	defer owner.End(errLost)
	if err := volume.WriteFile(owner.Layout()[0].FS, "file", []byte("data")); err != nil {
		t.Fatal(err)
	}
	return h
}

func TestADiskKeepsItsIDOnlyWithItsFiles(t *testing.T) {
	restart := func(t *testing.T, h *mirror.Host) *mirror.Host {
		h.Close()
		return newHost(t, h.Path)
	}
	for _, c := range []struct {
		name     string
		harm     func(h *mirror.Host) error
		restart  bool
		sameDisk bool
		copies   int
	}{
		{"restarted", func(*mirror.Host) error { return nil }, true, true, 1},
		{"emptied while in use", func(h *mirror.Host) error { return errors.Join(os.RemoveAll(h.Path), os.Mkdir(h.Path, 0o700)) }, false, false, 0},
		{"one node deleted while in use", func(h *mirror.Host) error { return os.RemoveAll(filepath.Join(h.Path, "node-1")) }, false, true, 0},
		{"doomed, and not yet killed", (*mirror.Host).Doom, false, true, 1},
		{"doomed", (*mirror.Host).Doom, true, false, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := withCopy(t)
			before, err := h.Disk(), c.harm(h)
			if c.restart {
				h = restart(t, h)
			}
			err = errors.Join(err, h.Probe())
			disk, held := h.Held()
			files, _ := filepath.Glob(filepath.Join(h.Path, "*", "*", "file"))
			if err != nil || disk == "" || (disk == before) != c.sameDisk || len(held) != c.copies || len(files) != c.copies {
				t.Fatalf("disk %q, once %q, holds %v and %v: %v", disk, before, held, files, err)
			}
		})
	}
}

func TestAnOwnerThatHasEndedRefusesData(t *testing.T) {
	h := withCopy(t)
	owner, err := h.Own(t.Context(), "node-1", 2, &pb.CopySet{Version: 2, MinCopies: 1, Copies: []*pb.Copy{{Disk: h.Disk(), InSync: true}}})
	if err != nil {
		t.Fatal(err)
	}
	if owner.End(errLost); !errors.Is(owner.Pressure(), errLost) {
		t.Fatal(owner.Pressure())
	}
}

// Otherwise each failover to a rebuilt copy would start the archive's age again, and it might never expire.
func TestARebuiltCopyKeepsTheTimesOfItsFiles(t *testing.T) {
	h, written := withCopy(t), time.Date(2026, 3, 1, 14, 30, 0, 0, time.UTC)
	own := h.Layout("node-1")[0].FS
	if err := os.Chtimes(volume.Path(own, "file"), written, written); err != nil {
		t.Fatal(err)
	}
	h.Close()
	w, rebuilt := &world{t: t}, newHost(t, t.TempDir())
	set := &pb.CopySet{Version: 2, MinCopies: 1, CatchUpRate: 1 << 30, Copies: []*pb.Copy{{Disk: "old", InSync: true}, {Disk: "new", Wanted: true}}}
	owner, err := mirror.NewOwner(replicaOn(w, h, "old"), 2, set, &epoch{})
	w.must(err)
	w.must(volume.WriteFile(owner.Layout()[0].FS, "start", nil)) // No copy is changed before an epoch's first sync.
	w.catchUp(owner, "new", replicaOn(w, rebuilt, "new"), 1)

	entries, err := rebuilt.Layout("node-1")[0].FS.List("")
	if want := (volume.Entry{Name: "file", Size: 4, Modified: written.UnixMilli()}); err != nil || !slices.Contains(entries, want) {
		t.Fatalf("the copy has %v, and not %v: %v", entries, want, err)
	}
}

func TestOneProcessUsesADisk(t *testing.T) {
	second := newHost(t, withCopy(t).Path)
	if err := second.Probe(); err == nil || !strings.Contains(err.Error(), "another process") || second.Disk() != "" {
		t.Fatal(err)
	}
}

// FuzzCatalog gives a replica any well-framed catalog. Whatever it makes of that, it must open, scrub and answer.
func FuzzCatalog(f *testing.F) {
	for _, file := range []*pb.MirrorFile{{Settled: 4, Sums: []uint64{7}, Sealed: true}, {Settled: -1}, {FirstBlock: 3, Settled: 1 << 20, Sums: []uint64{1}}} {
		file.Path = "content/default/file"
		payload, _ := proto.Marshal(&pb.MirrorCatalog{Files: []*pb.MirrorFile{file}})
		f.Add(payload, payload)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		disk := memory.New()
		catalog := frame.Append(frame.Format{Magic: "UCAT", Version: 1}.Encode(first), second)
		err := errors.Join(volume.WriteFile(disk.Directory("content"), "file", []byte("data")), volume.WriteFile(disk.Directory("copy"), volume.Name("catalog", 0, 1), catalog))
		r, openErr := mirror.OpenReplica("disk", disk.Layout(), disk.Directory("copy"))
		if err = errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		scrub(&host{replica: r})
		if _, answer, err := r.Accept(&pb.MirrorHello{Disk: "disk", Promise: &pb.Promise{Epoch: 1}}); err != nil || len(answer.GetFiles()) != 1 {
			t.Fatal(answer, err)
		}
	})
}
