package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

const checkpointKind = "checkpoint"

var checkpointFormat = frame.Format{Magic: "UCKP", Version: 1}

// IsCheckpoint reports whether a file of the log's directory is a checkpoint. All that one refers to is synced before it is created.
func IsCheckpoint(name string) bool {
	kind, _, _, ok := volume.ParseName(name)
	return ok && kind == checkpointKind
}

// Checkpoint stores the state as of a confirmed position, and frees the log files that hold nothing after
// both it and keepAfter. When it returns nil the checkpoint is confirmed, so what it supersedes may be deleted.
func (j *Journal) Checkpoint(position flowfile.Position, parts [][]byte, keepAfter flowfile.Position) error {
	if position > j.Confirmed() {
		panic("journal: checkpoint of an unconfirmed position")
	}
	// A number is never used twice, since a successor may have seen a manifest whose sync then failed.
	j.manifest.id.Number++
	next := manifest{id: j.manifest.id, checkpoint: j.manifest.id, position: position}
	if err := writeCheckpoint(j.volume.Log, next.checkpoint, position, parts); err != nil {
		return err
	}
	passed := func(s segment) bool { return s.last <= min(position, keepAfter) }
	j.mu.Lock()
	next.closed, next.open = slices.DeleteFunc(slices.Clone(j.closed), passed), j.open
	j.mu.Unlock()
	if err := j.publish(&next); err != nil {
		return fmt.Errorf("write a manifest: %w", err)
	}
	j.manifest = next
	j.mu.Lock()
	j.closed = slices.DeleteFunc(j.closed, func(s segment) bool { return passed(s) && !next.names(s.FileID) })
	j.mu.Unlock()
	return j.sweep(&next)
}

// writeCheckpoint gives each part a frame of its own, so that damage to one spares the others.
func writeCheckpoint(dir volume.FS, id volume.FileID, position flowfile.Position, parts [][]byte) error {
	var head flowfile.Encoder
	head.Uint(uint64(position))
	size := 0
	for _, part := range parts {
		head.Count(len(part))
		size += frame.Overhead + len(part)
	}
	data := slices.Grow(checkpointFormat.Encode(head.Bytes), size)
	for _, part := range parts {
		data = frame.Append(data, part)
	}
	if err := volume.WriteFile(dir, id.Name(checkpointKind), data); err != nil {
		return fmt.Errorf("write a checkpoint: %w", err)
	}
	return nil
}

type checkpoint struct {
	position flowfile.Position
	parts    [][]byte
	damage   []error
}

func readCheckpoint(dir volume.FS, id volume.FileID) (checkpoint, error) {
	path := volume.Path(dir, id.Name(checkpointKind))
	data, err := volume.ReadFile(dir, id.Name(checkpointKind))
	var head []byte
	if errors.Is(err, fs.ErrNotExist) {
		err = &frame.DamageError{File: path, Reason: "the file is missing"}
	} else if err == nil {
		head, err = checkpointFormat.Decode(path, data)
	}
	if frame.IsDamage(err) {
		return checkpoint{damage: []error{err}}, nil
	}
	if err != nil {
		return checkpoint{}, err
	}
	d := flowfile.NewDecoder(head)
	c := checkpoint{position: flowfile.Position(d.Uint())}
	for offset := frame.HeaderSize + frame.Overhead + len(head); d.More(); offset += frame.Overhead + int(d.Uint()) {
		part, whole := frame.Next(data[min(offset, len(data)):])
		if c.parts = append(c.parts, part); !whole {
			c.damage = append(c.damage, &frame.DamageError{File: path, Offset: int64(offset), Reason: "cut short, or its checksum does not match"})
		}
	}
	return c, nil
}

// publish writes a manifest and then checks the fence. It never removes the file, which a successor may have listed.
func (j *Journal) publish(m *manifest) error {
	w, err := j.volume.Log.Create(m.id.Name(manifestKind))
	if err != nil {
		return err
	}
	if _, err = w.Write(m.encode()); err == nil {
		err = w.Sync()
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	if err := j.volume.Confirm(); err != nil {
		return j.Fail(err)
	}
	return nil
}

func (m *manifest) names(log volume.FileID) bool {
	return (log.Epoch == m.open.Epoch && log.Number >= m.open.Number) ||
		slices.ContainsFunc(m.closed, func(s segment) bool { return s.FileID == log })
}

func (j *Journal) sweep(m *manifest) error {
	return volume.Sweep(j.volume.Log, "", j.volume.Epoch, func(kind string, id volume.FileID) bool {
		return (kind == logKind && !m.names(id)) || (kind == manifestKind && id != m.id) ||
			(kind == checkpointKind && id != m.checkpoint)
	})
}

// SizeAfter returns the size of the log files that hold confirmed commits after position.
func (j *Journal) SizeAfter(position flowfile.Position) int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	var size int64
	for _, s := range j.closed {
		if s.last > position {
			size += s.size
		}
	}
	if j.open.last > position {
		size += j.open.size
	}
	return size
}

// Reclaimable reports whether a checkpoint could free a log file, given that commits after keepAfter must stay.
func (j *Journal) Reclaimable(keepAfter flowfile.Position) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.closed) > 0 && j.closed[0].last <= keepAfter
}
