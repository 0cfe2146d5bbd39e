package journal

import (
	"slices"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

// guessManifest stands in for a damaged manifest: the newest checkpoint, and every log file up to where the next begins.
func guessManifest(dir volume.FS, files listing) (*manifest, error) {
	m := &manifest{}
	for _, id := range files.checkpoints {
		found, err := readCheckpoint(dir, id)
		if err != nil {
			return nil, err
		}
		if found.position > 0 {
			m.checkpoint, m.position = id, found.position
		}
	}
	for _, id := range files.logs {
		s := segment{FileID: id}
		data, err := readSegment(dir, s)
		if err != nil {
			return nil, err
		}
		if len(data) < frame.HeaderSize+batchHeaderSize {
			continue
		}
		copy(s.marker[:], data[frame.HeaderSize+frame.Overhead:])
		// Only the marker shows where the last batch ends.
		if data, err = readSegment(dir, s); err != nil {
			return nil, err
		}
		for b, ok := nextBatch(data, 0, s.marker); ok && s.marker != (marker{}); b, ok = nextBatch(data, b.end, s.marker) {
			if s.size == 0 {
				s.first = b.first
			}
			s.last, s.size = b.first+flowfile.Position(len(b.records))-1, int64(b.end)
		}
		if s.size == 0 {
			continue
		}
		for i := range m.closed {
			m.closed[i].last = min(m.closed[i].last, s.first-1)
		}
		m.closed = append(m.closed, s)
	}
	m.closed = slices.DeleteFunc(m.closed, func(s segment) bool { return s.last < s.first })
	return m, nil
}

// VerifyKept returns the damage to commits that the checkpoint covers, and that only provenance may still need.
func (c *Contents) VerifyKept() []error {
	first := append(slices.Clone(c.base.closed), c.base.open)[0].first
	kept := Contents{dir: c.dir, Position: max(first, 1) - 1}
	for _, s := range c.segments {
		if kept.Position >= c.base.position {
			break
		}
		s.last, kept.Tail = min(s.last, c.base.position), nil
		if err := kept.readClosed(s); err != nil {
			return append(kept.Damage, err)
		}
	}
	return kept.Damage
}

// Replace makes parts the whole state as of position, which is no lower than c's. Start then adopts them.
func (c *Contents) Replace(v *volume.Volume, position flowfile.Position, parts [][]byte) error {
	id := volume.FileID{Epoch: v.Epoch, Number: carriedNumber}
	c.Checkpoint, c.Tail, c.Damage, c.Position = parts, nil, nil, position
	c.base.checkpoint, c.base.position = id, position
	return writeCheckpoint(v.Log, id, position, parts)
}

// Files lists the journal's files in the order in which to copy those of a running node. Later log files come
// first, so that an earlier one is whole by the time it is read.
func Files(dir volume.FS) (names []string, err error) {
	files, err := list(dir)
	for _, id := range files.manifests {
		names = append(names, id.Name(manifestKind))
	}
	for _, id := range files.checkpoints {
		names = append(names, id.Name(checkpointKind))
	}
	for _, id := range slices.Backward(files.logs) {
		names = append(names, id.Name(logKind))
	}
	return names, err
}
