package mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/volume"
	pb "github.com/understudy/understudy/proto"
)

// Replica is one disk's copy of one volume: a plain volume, and beside it a promise and a catalog.
// It is safe for concurrent use. Its locks are taken in the order gate, a file's, the catalog's, mu.
type Replica struct {
	disk        string
	layout      volume.Layout
	directories map[string]volume.Editable
	state       volume.Editable
	catalog     catalog

	promising         sync.Mutex
	promise           atomic.Pointer[pb.Promise]
	damaged, repaired atomic.Int64 // Blocks.
	// following means that it has matched an owner since it was opened, so no crash has taken anything that it was sent.
	following atomic.Bool

	// gate is held for reading across each operation, so that none is under way when the session changes.
	gate    sync.RWMutex
	session *Session
	attempt uint64
	closed  bool

	mu      sync.Mutex // Never held across I/O.
	files   map[string]*file
	editing map[string]*file
	rotten  map[block]bool
	turn    int // Where the next request for repairs starts.
}

// OpenReplica reads what a disk holds of a volume, which may be nothing. state is a directory for the replica's own
// files. It and the layout's directories must be volume.Editable.
func OpenReplica(disk string, layout volume.Layout, state volume.FS) (*Replica, error) {
	r := &Replica{
		disk: disk, layout: layout, directories: map[string]volume.Editable{},
		files: map[string]*file{}, editing: map[string]*file{}, rotten: map[block]bool{},
	}
	r.catalog.dir, r.catalog.list = state, r.settledFiles
	var editable bool
	r.state, editable = state.(volume.Editable)
	for _, d := range layout {
		if editable {
			r.directories[directoryKey(d)], editable = d.FS.(volume.Editable)
		}
	}
	if !editable {
		return nil, fmt.Errorf("%s cannot hold a copy", state)
	}
	promise, err := readPromise(state)
	if err != nil {
		return nil, err
	}
	r.promise.Store(promise)
	if err := r.load(); err != nil {
		return nil, err
	}
	return r, nil
}

// load holds the files against the catalog. One that has vanished or shrunk makes the copy unfit to be promoted.
func (r *Replica) load() error {
	known, err := r.catalog.read()
	if err != nil {
		return err
	}
	empty := true
	for key, dir := range r.directories {
		entries, err := dir.Walk()
		if err != nil {
			return err
		}
		empty = empty && len(entries) == 0
		for _, entry := range entries {
			if !mirrored(entry.Name) {
				continue
			}
			f := &file{replica: r, path: key + "/" + entry.Name, dir: dir, name: entry.Name, size: entry.Size}
			if k := known[f.path]; k != nil && k.GetSettled() <= f.size {
				if f.settled, f.synced, f.sums = k.GetSettled(), k.GetSettled(), k.GetSums(); k.GetSealed() && f.settled == f.size {
					f.sealLocked()
				}
				delete(known, f.path)
			}
			r.files[f.path] = f
		}
	}
	for path := range known {
		// A directory that has left the config was emptied first.
		if _, _, unknown := r.locate(path); unknown == nil {
			err = r.amend(func(p *pb.Promise) { p.Whole = false })
			break
		}
	}
	if err == nil && !empty {
		// A power cut may undo deletions. The copy is then reported again, so that it is discarded again.
		err = r.amend(func(p *pb.Promise) { p.Discarded = false })
	}
	if err != nil || r.Promise().GetEpoch() == 0 {
		return err
	}
	return r.catalog.rewrite()
}

// mirrored leaves out the room that a node keeps in reserve, which holds no data.
func mirrored(name string) bool { return !strings.HasPrefix(name, "reserve/") }

// locate checks a path from the network.
func (r *Replica) locate(path string) (volume.Editable, string, error) {
	parts := strings.SplitN(path, "/", 3)
	if len(parts) < 3 || !fs.ValidPath(path) {
		return nil, "", fmt.Errorf("%q is not a file of a volume", path)
	}
	dir := r.directories[parts[0]+"/"+parts[1]]
	if dir == nil {
		return nil, "", fmt.Errorf("its storage has no %s directory named %q", parts[0], parts[1])
	}
	return dir, parts[2], nil
}

func (r *Replica) find(path string) *file {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.files[path]
}

// findOrAdd returns a file that is there or is about to be. A path has one caller at a time.
func (r *Replica) findOrAdd(path string) (*file, error) {
	if f := r.find(path); f != nil {
		return f, nil
	}
	dir, name, err := r.locate(path)
	if err != nil {
		return nil, err
	}
	if journal.IsCheckpoint(name) {
		r.storeChecksums()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = &file{replica: r, path: path, dir: dir, name: name, tally: &tally{}}
	return r.files[path], nil
}

// sorted returns the files in one of the replica's maps, in a repeatable order.
func (r *Replica) sorted(files map[string]*file) []*file {
	r.mu.Lock()
	all := slices.Collect(maps.Values(files))
	r.mu.Unlock()
	slices.SortFunc(all, byPath)
	return all
}

func byPath(a, b *file) int { return strings.Compare(a.path, b.path) }

// selected returns the files that pass a test of what mu guards.
func (r *Replica) selected(passesLocked func(*file) bool) []*file {
	r.mu.Lock()
	defer r.mu.Unlock()
	var files []*file
	for _, f := range r.files {
		if passesLocked(f) {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, byPath)
	return files
}

func (r *Replica) settledFiles() []*pb.MirrorFile {
	var all []*pb.MirrorFile
	for _, f := range r.selected(func(f *file) bool { return f.settled > 0 || f.digest != 0 }) {
		r.mu.Lock()
		all = append(all, f.entryLocked(0))
		r.mu.Unlock()
	}
	return all
}

// whileOpen runs background work, unless the replica is closed.
func (r *Replica) whileOpen(work func()) {
	r.gate.RLock()
	defer r.gate.RUnlock()
	if !r.closed {
		work()
	}
}

// endSessionLocked leaves the files as a crash of the session's owner would.
func (r *Replica) endSessionLocked() {
	r.session = nil
	for _, f := range r.sorted(r.editing) {
		f.mu.Lock()
		f.closeLocked()
		f.mu.Unlock()
	}
}

// Discard deletes the copy's files, unless it has learned of the given version of its set, or a later one, in which it
// may be wanted again. It keeps the epoch that it has accepted.
func (r *Replica) Discard(set *pb.CopySet, epoch uint64) error {
	r.gate.Lock()
	defer r.gate.Unlock()
	if p := r.Promise(); r.closed || p.GetSet() == nil || p.Conflicts(set) || p.GetEpoch() > epoch ||
		p.GetEpoch() == epoch && p.GetSet().GetVersion() >= set.GetVersion() {
		return nil
	}
	if err := r.eraseLocked(); err != nil {
		return err
	}
	return r.amend(func(p *pb.Promise) { p.Discarded = true })
}

// eraseLocked ends the session and deletes the copy's files.
func (r *Replica) eraseLocked() error {
	r.endSessionLocked()
	err := r.amend(func(p *pb.Promise) { p.Whole = false })
	if err != nil {
		return err
	}
	r.mu.Lock()
	clear(r.files)
	clear(r.rotten)
	r.damaged.Store(0)
	r.mu.Unlock()
	for _, d := range r.layout {
		dir := r.directories[directoryKey(d)]
		entries, walkErr := dir.Walk()
		err = errors.Join(err, walkErr)
		for _, entry := range entries {
			err = errors.Join(err, dir.Remove(entry.Name))
		}
	}
	// The catalog comes last, since its sync settles the deletions on a journalling file system.
	if err = errors.Join(err, r.catalog.rewrite()); err != nil {
		return errors.Join(err, r.load())
	}
	return nil
}

// Close ends the session and releases the files. It writes nothing.
func (r *Replica) Close() {
	r.gate.Lock()
	defer r.gate.Unlock()
	r.endSessionLocked()
	r.catalog.close()
	r.closed = true
}
