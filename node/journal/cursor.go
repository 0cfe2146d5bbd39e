package journal

import (
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/volume"
)

// Cursor reads confirmed commits in order, for one goroutine. Checkpoints must keep the log after its position.
type Cursor struct {
	journal  *Journal
	position flowfile.Position
	file     volume.FileID
	offset   int64 // In file. Everything before it has been read.
	buffer   []byte
}

// Follow returns a cursor that starts after position.
func (j *Journal) Follow(position flowfile.Position) *Cursor {
	return &Cursor{journal: j, position: position}
}

// Position returns the last commit that was visited or passed over.
func (c *Cursor) Position() flowfile.Position { return c.position }

// Next visits the new commits of one log file. If visit fails, the next call begins with the same record.
// A *HoleError reports commits that the cursor has passed over. A record's bytes are valid only during the visit.
func (c *Cursor) Next(visit func(Record) error) error {
	err := c.next(visit)
	if hole, ok := errors.AsType[*HoleError](err); ok && volume.Mend(c.journal.volume.Log, c.file.Name(logKind), c.offset, volume.ToEnd) {
		c.position = hole.First - 1
		return c.next(visit)
	}
	return err
}

func (c *Cursor) next(visit func(Record) error) error {
	s := c.journal.segmentAfter(c.position)
	if s.last <= c.position {
		return nil
	}
	if s.FileID != c.file {
		c.file, c.offset = s.FileID, 0
	}
	data, err := c.read(s)
	if err != nil {
		return err
	}
	base := c.offset
	for b, ok := nextBatch(data, 0, s.marker); ok; b, ok = nextBatch(data, b.end, s.marker) {
		if b.first-1 > c.position {
			return c.skip(s, b.first-1)
		}
		for i, record := range b.records {
			if position := b.first + flowfile.Position(i); position > c.position {
				if err := visit(Record{position, record}); err != nil {
					return err
				}
				c.position = position
			}
		}
		c.offset = base + int64(b.end)
	}
	if c.position < s.last {
		return c.skip(s, s.last)
	}
	return nil
}

func (c *Cursor) skip(s segment, to flowfile.Position) error {
	hole := newHole(c.journal.volume.Log, s, c.offset, c.position+1, to)
	c.position = to
	return hole
}

func (c *Cursor) read(s segment) ([]byte, error) {
	r, err := c.journal.volume.Log.Open(s.name())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	size := int(s.size - c.offset)
	data := slices.Grow(c.buffer[:0], size)[:size]
	if cap(data) <= 2*maxRecycled {
		c.buffer = data
	}
	n, err := r.ReadAt(data, c.offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

func (j *Journal) segmentAfter(position flowfile.Position) segment {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.closed {
		if s.last > position {
			return s
		}
	}
	return j.open
}
