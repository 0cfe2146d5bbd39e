// Package content is the content repository: immutable bodies, packed into shared files that are counted by reference.
// A file that no FlowFile refers to is the archive, until age or the need for space removes it.
//
// docs/formats.md draws the files.
package content

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

const kind = "content"

var format = frame.Format{Magic: "UCON", Version: 1}

// ErrFull means that no directory has room.
var ErrFull = errors.New("the content repository is full")

// ErrDisk marks any other error of a directory's disk.
var ErrDisk = errors.New("cannot use")

// Archive limits how much released content is kept.
type Archive struct {
	MaxAge time.Duration
	// MaxUsage is the share of the whole file system, from 0 to 1, above which the archive shrinks.
	MaxUsage float64
}

// Options configures a Repository.
type Options struct {
	Directories volume.Layout
	Epoch       uint64
	Archive     Archive
	Now         func() time.Time
}

// Repository is safe for concurrent use.
type Repository struct {
	Options
	directories []*directory
	readers     readerCache

	mu     sync.Mutex
	live   map[flowfile.FileID]*usage
	dying  []flowfile.FileID // Live files that may have lost their last reference.
	idle   [2][]*file        // Open files that no batch holds, by class. The last was used last.
	dirty  []*file           // Files whose committed bytes the syncer has yet to sync.
	number uint32
	turns  [2]int
}

// usage is a file that has references, is open, or lost its last reference in a commit not yet confirmed.
type usage struct {
	references, bytes int64
	changed           flowfile.Position
	open              bool
	size              int64             // Zero while open, or until the directory has been listed.
	sparseAt          flowfile.Position // One past changed, as ToMove last saw it.
}

// New returns an empty repository. It touches no disk.
func New(o Options) *Repository {
	r := &Repository{Options: o, live: map[flowfile.FileID]*usage{}}
	for _, d := range o.Directories {
		r.directories = append(r.directories, &directory{
			Directory: d, id: d.ID(), all: &r.directories, reserve: volume.Reserve{FS: d.FS, Epoch: o.Epoch},
			maxUsage: o.Archive.MaxUsage, forget: r.readers.forget,
		})
	}
	return r
}

func name(id flowfile.FileID) string { return volume.Name(kind, id.Epoch, uint64(id.Number)) }

func (r *Repository) directory(id uint32) *directory {
	for _, d := range r.directories {
		if d.id == id {
			return d
		}
	}
	return nil
}

// Apply counts the references that a commit makes and ends.
func (r *Repository) Apply(changes []flowfile.Change, position flowfile.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var last *usage
	var lastID flowfile.FileID
	References(changes, func(c *flowfile.Claim, delta int64) {
		if c.File != lastID {
			if lastID, last = c.File, r.live[c.File]; last == nil {
				last = &usage{}
				r.live[lastID] = last
			}
		}
		last.references, last.bytes, last.changed = last.references+delta, last.bytes+delta*c.Length, position
		if last.references == 0 && !last.open {
			r.dying = append(r.dying, lastID)
		}
	})
}

// References tells count of each reference to stored content that changes make, as 1, or end, as -1.
func References(changes []flowfile.Change, count func(c *flowfile.Claim, delta int64)) {
	for i := range changes {
		c := &changes[i]
		if c.To.Queue != "" && c.After.Content.Length > 0 {
			count(&c.After.Content, 1)
		}
		if c.From.Queue != "" && c.Before.Content.Length > 0 {
			count(&c.Before.Content, -1)
		}
	}
}

// Encode appends the reference counts to a checkpoint. No commit may be applied meanwhile.
func (r *Repository) Encode(e *flowfile.Encoder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := slices.DeleteFunc(slices.SortedFunc(maps.Keys(r.live), compareIDs), func(id flowfile.FileID) bool {
		return r.live[id].references == 0
	})
	e.Count(len(ids))
	for _, id := range ids {
		e.FileID(id)
		e.Int(r.live[id].references)
		e.Int(r.live[id].bytes)
	}
}

// Decode reads what Encode wrote, into a new repository.
func (r *Repository) Decode(d *flowfile.Decoder) {
	for range d.Count() {
		id := d.FileID()
		r.live[id] = &usage{references: d.Int(), bytes: d.Int()}
	}
}

// Sync makes durable the content of every batch that was flushed before the call. It has one caller at a time.
// After an error that content cannot be trusted, and the epoch must end.
func (r *Repository) Sync() error {
	r.mu.Lock()
	files := r.dirty
	r.dirty = nil
	for _, f := range files {
		f.dirty, f.syncing = false, true
	}
	r.mu.Unlock()
	errs := make([]error, len(files))
	var others sync.WaitGroup
	for i, f := range files {
		// Files on one disk go in turn, which keeps a simulated run repeatable; other disks go at once.
		if f.directory == files[0].directory {
			continue
		}
		others.Go(func() { errs[i] = f.sync() })
	}
	for i, f := range files {
		if f.directory == files[0].directory {
			errs[i] = f.sync()
		}
	}
	others.Wait()
	r.mu.Lock()
	for _, f := range files {
		f.syncing = false
	}
	finished := slices.DeleteFunc(files, func(f *file) bool { return !f.retired || f.dirty })
	r.mu.Unlock()
	r.closeFiles(finished)
	return errors.Join(errs...)
}

func (f *file) sync() error {
	if err := f.writer.Sync(); err != nil {
		return fmt.Errorf("%s: %w", f.directory.Directory, err)
	}
	return nil
}

// Close releases the files, without syncing.
func (r *Repository) Close() {
	r.mu.Lock()
	files := slices.Concat(r.idle[small], r.idle[large], r.dirty)
	r.idle, r.dirty = [2][]*file{}, nil
	r.mu.Unlock()
	for _, f := range files {
		_ = f.writer.Close()
	}
	r.readers.closeAll()
}
