package journal

import (
	"fmt"
	"slices"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

// carriedNumber is the number of the files that an epoch writes before its start record: its copy
// of a predecessor's last batch, and a repair's checkpoint.
const carriedNumber = 0

// Record is one commit as it is logged.
type Record struct {
	Position flowfile.Position
	Bytes    []byte
}

// Contents is what a volume's log holds.
type Contents struct {
	Checkpoint [][]byte // Its parts. Nil if none was ever made; a damaged part is nil or left off.
	Tail       []Record // The commits after the checkpoint.
	Position   flowfile.Position
	// Damage names what was synced and cannot be read. The rest is then a salvage, which only a repair may start from.
	Damage []error
	// Torn describes bytes after the last whole batch, which are left out. No commit there is known to have been synced.
	Torn *frame.DamageError

	dir      volume.FS
	base     manifest
	segments []segment // Where each log file ends.
	unsynced batch     // The last batch, if nothing shows that it was synced. It is in no segment.
}

// Read reads the checkpoint and the log after it, and writes nothing. Unless every earlier epoch
// has been fenced, the result may miss later commits, and the call may fail on a file that has just been swept.
func Read(dir volume.FS) (*Contents, error) {
	files, err := list(dir)
	if err != nil {
		return nil, err
	}
	base, err := newestManifest(dir, files)
	c := &Contents{dir: dir}
	if frame.IsDamage(err) {
		c.Damage = append(c.Damage, err)
		base, err = guessManifest(dir, files)
	}
	if err != nil || base == nil {
		return c, err
	}
	c.base, c.Position = *base, base.position
	if base.checkpoint != (volume.FileID{}) {
		found, err := readCheckpoint(dir, base.checkpoint)
		if err != nil {
			return nil, err
		}
		c.Checkpoint, c.Damage = found.parts, append(c.Damage, found.damage...)
	}
	for _, s := range base.closed {
		if s.last > base.position {
			if err := c.readClosed(s); err != nil {
				return nil, err
			}
		}
		c.segments = append(c.segments, s)
	}
	if base.open.Epoch == 0 {
		return c, nil // The manifest was guessed.
	}
	return c, c.readOpen(files)
}

func (c *Contents) readClosed(s segment) error {
	data, err := readSegment(c.dir, s)
	if err != nil && !frame.IsDamage(err) {
		return err
	}
	data = data[:min(int64(len(data)), s.size)]
	offset := 0
	for b, ok := nextBatch(data, 0, s.marker); ok; b, ok = nextBatch(data, offset, s.marker) {
		if b.first > s.last {
			break
		}
		c.accept(s, offset, b)
		offset = b.end
	}
	c.reach(s, offset, s.last)
	return nil
}

// reach notes that every commit up to position was synced.
func (c *Contents) reach(s segment, offset int, position flowfile.Position) {
	if position > c.Position {
		c.Damage = append(c.Damage, newHole(c.dir, s, int64(offset), c.Position+1, position))
		c.Position = position
	}
}

// accept takes a batch's new records. The previous good batch ended in s at offset.
func (c *Contents) accept(s segment, offset int, b batch) {
	c.reach(s, offset, b.first-1)
	for i, record := range b.records {
		if b.first+flowfile.Position(i) > c.Position {
			c.Position++
			c.Tail = append(c.Tail, Record{c.Position, record})
		}
	}
}

// readOpen reads the files whose ends no manifest gives, and finds those ends.
func (c *Contents) readOpen(files listing) error {
	open := c.base.open
	last := open.Number
	for _, id := range files.logs {
		if id.Epoch == open.Epoch {
			last = max(last, id.Number)
		}
	}
	// previous is where the last good batch ended, which is where a hole after it starts.
	previous, previousEnd := open, 0
	for s := open; s.Number <= last; s.Number++ {
		data, err := readSegment(c.dir, s)
		if frame.IsDamage(err) && s.Number > open.Number && s.Number == last {
			continue // A spare that could not be prepared is removed. Any other file was in use before the next was made.
		}
		if frame.IsDamage(err) {
			c.Damage = append(c.Damage, err)
		} else if err != nil {
			return err
		}
		s.size, s.first = 0, 0
		for b, ok := nextBatch(data, 0, s.marker); ok; b, ok = nextBatch(data, b.end, s.marker) {
			if s.size == 0 && b.start > frame.HeaderSize {
				previous, previousEnd = s, frame.HeaderSize
			}
			c.accept(previous, previousEnd, b)
			c.Torn, c.unsynced = nil, b
			if s.first == 0 {
				s.first = b.first
			}
			s.size, s.last = int64(b.end), b.first+flowfile.Position(len(b.records))-1
			previous, previousEnd = s, b.end
		}
		if rest := data[min(max(s.size, frame.HeaderSize), int64(len(data))):]; !allZero(rest) {
			c.Torn = &frame.DamageError{File: volume.Path(c.dir, s.name()), Offset: s.size, Reason: "the last batch is not whole"}
		}
		if s.size > 0 {
			c.segments = append(c.segments, s)
		}
	}
	// The manifest vouches for what the open file held when it was written.
	c.reach(previous, previousEnd, open.last)
	if len(c.unsynced.records) > 0 {
		s := &c.segments[len(c.segments)-1]
		s.size, s.last = int64(c.unsynced.start), c.unsynced.first-1
	}
	c.segments = slices.DeleteFunc(c.segments, func(s segment) bool { return s.last < s.first })
	return nil
}

// Start makes the contents the epoch's own, by writing its start record, and checks the fence.
// The caller read c after it acquired v, and has dealt with any damage.
func (c *Contents) Start(v *volume.Volume, m [markerSize]byte, segmentSize int64) (*Journal, error) {
	j := newJournal(v, m, segmentSize, c.Position)
	j.closed = c.segments
	// A sync of another writer's file proves nothing, so the last batch is written again.
	if b := c.unsynced; len(b.records) > 0 {
		copied := beginBatch(nil)
		for _, record := range b.records {
			copied = appendRecord(copied, record)
		}
		data := append(logFormat.AppendHeader(nil), sealBatch(copied, m, b.first)...)
		s := segment{
			FileID: volume.FileID{Epoch: v.Epoch, Number: carriedNumber}, marker: m,
			first: b.first, last: b.first + flowfile.Position(len(b.records)) - 1, size: int64(len(data)),
		}
		if err := volume.WriteFile(v.Log, s.name(), data); err != nil {
			return nil, fmt.Errorf("copy the end of the log: %w", err)
		}
		j.closed = append(j.closed, s)
	}
	var err error
	if j.file, err = v.Log.Create(j.open.name()); err != nil {
		return nil, err
	}
	j.manifest = manifest{
		id: volume.FileID{Epoch: v.Epoch}, checkpoint: c.base.checkpoint, position: c.base.position,
		closed: slices.Clone(j.closed), open: j.open,
	}
	if err = j.file.Sync(); err == nil {
		err = j.publish(&j.manifest)
	}
	if err != nil {
		_ = j.file.Close()
		return nil, fmt.Errorf("write the start record: %w", err)
	}
	return j, nil
}
