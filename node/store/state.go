package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/understudy/understudy/node/content"
	"github.com/understudy/understudy/node/database"
	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/ingest"
	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/queue"
	"github.com/understudy/understudy/node/volume"
)

// State is the repositories as a checkpoint and the commits after it leave them.
type State struct {
	Queues   *queue.Set
	Content  *content.Repository
	Keys     *ingest.Keys
	Tables   *Tables
	Database *database.Database

	// As they were loaded.
	provenancePart, databasePart []byte
}

// A checkpoint's parts, in their order on disk.
const (
	provenancePart = iota
	databasePart
	tablesPart
	contentPart
	keysPart
	queuesPart
)

type parts [queuesPart + 1][]byte

func encode(write func(*flowfile.Encoder)) []byte {
	var e flowfile.Encoder
	write(&e)
	return e.Bytes
}

// newState returns empty repositories, but for the database.
func newState(o Options) *State {
	dir, opened := o.Layout.Of(volume.FlowFile)[0].FS, o.Now()
	return &State{
		Queues: queue.NewSet(dir, o.Epoch, o.memoryLimit()/4, o.Logger),
		Content: content.New(content.Options{
			Directories: o.Layout.Of(volume.Content), Epoch: o.Epoch, Archive: o.archive(), Now: o.Now,
		}),
		Keys: ingest.New(ingest.Options{
			Dir: dir, Epoch: o.Epoch, Window: cmp.Or(o.KeyWindow, DefaultKeyWindow), RunSize: o.keyRunSize(),
			Uptime: func() time.Duration { return o.Now().Sub(opened) }, Logger: o.Logger,
		}),
		Tables: &Tables{tables: map[string]map[string]string{}, changes: map[string]uint64{}},
	}
}

// load rebuilds the state in memory. Unless the log is damaged it reads no file.
func load(o Options, log *journal.Contents) (*State, error) {
	s := newState(o)
	replay := s.Queues.Replay()
	var stored parts
	copy(stored[:], log.Checkpoint)
	decoders := [...]func(*flowfile.Decoder){
		tablesPart: s.Tables.decode, contentPart: s.Content.Decode, keysPart: s.Keys.Decode, queuesPart: replay.Decode,
	}
	for i, decode := range decoders {
		if decode == nil || stored[i] == nil {
			continue
		}
		d := flowfile.NewDecoder(stored[i])
		if decode(d); d.Err() != nil {
			return nil, fmt.Errorf("read part %d of the checkpoint: %w", i, d.Err())
		}
	}
	if log.Damage != nil && stored[queuesPart] == nil {
		replay.AdoptRuns()
	}
	// These two are kept, and must not pin the whole file.
	s.provenancePart, s.databasePart = clone(stored[provenancePart]), clone(stored[databasePart])
	var err error
	if s.Database, err = database.Open(o.Layout.Of(volume.Database)[0].FS, o.Epoch, s.databasePart); err != nil {
		return nil, err
	}
	for _, record := range log.Tail {
		c, err := decodeCommit(record)
		if err != nil {
			return nil, err
		}
		replay.Apply(c.Changes)
		s.apply(c, record.Position)
	}
	replay.Finish()
	return s, nil
}

func decodeCommit(record journal.Record) (*flowfile.Commit, error) {
	d := flowfile.NewDecoder(record.Bytes)
	c := d.Commit()
	if err := d.Err(); err != nil {
		return nil, fmt.Errorf("read commit %d: %w", record.Position, err)
	}
	return c, nil
}

// clone copies a part, and makes an empty one nil.
func clone(part []byte) []byte { return append([]byte(nil), part...) }

// apply gives a commit to every repository but the queues, and reports whether keys should spill.
func (s *State) apply(c *flowfile.Commit, position flowfile.Position) bool {
	s.Content.Apply(c.Changes, position)
	if len(c.Rows) > 0 {
		s.Database.Apply(c.Rows)
	}
	for _, row := range c.Rows {
		if !database.Owns(row.Table) {
			s.Tables.apply(row)
		}
	}
	return s.Keys.Apply(c.Keys)
}
