package mirror

import (
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
)

const (
	catalogKind = "catalog"
	// catalogSlack is how much a small catalog grows before it is rewritten.
	catalogSlack = 64 << 10
)

var catalogFormat = frame.Format{Magic: "UCAT", Version: 1}

// catalog stores the checksums of a replica's files, so that copies can be compared without being read. Its file is a
// frame that lists every file, and then a frame for each change. It may know less than is true, which only costs a
// catch-up some bytes, but never more: so of its changes only those that take something back must be synced.
type catalog struct {
	dir  volume.FS
	list func() []*pb.MirrorFile

	mu     sync.Mutex
	number uint64
	writer volume.Writer // Nil if the file has to be rewritten.
	room   int
}

// read returns what the newest catalog knows, by path.
func (c *catalog) read() (map[string]*pb.MirrorFile, error) {
	entries, err := c.dir.List("")
	known := map[string]*pb.MirrorFile{}
	for _, entry := range slices.Backward(entries) {
		kind, _, number, ok := volume.ParseName(entry.Name)
		if !ok || kind != catalogKind {
			continue
		}
		c.number = max(c.number, number)
		data, err := volume.ReadFile(c.dir, entry.Name)
		if err != nil {
			return nil, err
		}
		if _, err = catalogFormat.Decode(volume.Path(c.dir, entry.Name), data); err == nil {
			replay(known, data[frame.HeaderSize:])
		}
		if !frame.IsDamage(err) {
			return known, err
		}
	}
	return known, err
}

func replay(known map[string]*pb.MirrorFile, frames []byte) {
	for payload, ok := frame.Next(frames); ok; payload, ok = frame.Next(frames) {
		frames = frames[frame.Overhead+len(payload):]
		var changes pb.MirrorCatalog
		if proto.Unmarshal(payload, &changes) != nil {
			return
		}
		for _, f := range changes.GetFiles() {
			kept := known[f.GetPath()].GetSums()
			if delete(known, f.GetPath()); f.GetRemoved() || f.GetSettled() < 0 || int(f.GetFirstBlock()) > len(kept) {
				continue
			}
			kept = append(kept[:f.GetFirstBlock()], f.GetSums()...)
			if f.Sums = kept; len(f.GetSums()) == blocks(f.GetSettled()) {
				known[f.GetPath()] = f
			}
		}
	}
}

// add notes more of a file's checksums. The replica has them already.
func (c *catalog) add(change *pb.MirrorFile) { _ = c.record(change, false) }

// retract durably notes that a file is about to change or go. The replica has forgotten it already.
func (c *catalog) retract(change *pb.MirrorFile) error { return c.record(change, true) }

func (c *catalog) record(change *pb.MirrorFile, durably bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	payload, err := proto.Marshal(&pb.MirrorCatalog{Files: []*pb.MirrorFile{change}})
	if c.room -= len(payload); err != nil || c.writer == nil || c.room < 0 {
		return c.rewriteLocked()
	}
	if _, err = c.writer.Write(frame.Append(nil, payload)); err == nil && durably {
		err = c.writer.Sync()
	}
	if err != nil {
		return c.rewriteLocked()
	}
	return nil
}

// sync makes durable what has been added, if the disk has room for a catalog.
func (c *catalog) sync() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer == nil || c.writer.Sync() != nil {
		_ = c.rewriteLocked() // Any that it leaves knows less, which is allowed.
	}
}

func (c *catalog) rewrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rewriteLocked()
}

// rewriteLocked makes do with no catalog if it cannot write one, since a full disk must still let files be removed.
func (c *catalog) rewriteLocked() error {
	c.closeLocked()
	c.number++
	payload, err := proto.Marshal(&pb.MirrorCatalog{Files: c.list()})
	if err == nil {
		c.writer, err = c.dir.Create(volume.Name(catalogKind, 0, c.number))
	}
	if err == nil {
		_, err = c.writer.Write(catalogFormat.Encode(payload))
		err = errors.Join(err, c.writer.Sync())
	}
	if c.room = len(payload) + catalogSlack; err != nil {
		c.closeLocked()
	}
	return volume.Sweep(c.dir, "", 0, func(kind string, id volume.FileID) bool {
		return kind == catalogKind && (id.Number != c.number || err != nil)
	})
}

func (c *catalog) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked()
}

func (c *catalog) closeLocked() {
	if c.writer != nil {
		_ = c.writer.Close() // What had to be synced was.
		c.writer = nil
	}
}
