package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

const (
	logKind = "log"

	markerSize      = 8
	batchHeaderSize = frame.Overhead + markerSize + 8
)

var logFormat = frame.Format{Magic: "ULOG", Version: 1}

// marker starts each of an epoch's batches. It is random, so that a search past damage cannot mistake users' data for a batch.
type marker [markerSize]byte

// segment is the part of a log file that counts: size bytes, holding the records after first-1 up to last.
type segment struct {
	volume.FileID
	marker      marker
	first, last flowfile.Position
	size        int64
}

func (s segment) name() string { return s.Name(logKind) }

// beginBatch leaves room for a batch's header.
func beginBatch(b []byte) []byte { return append(b[:0], make([]byte, batchHeaderSize)...) }

func appendRecord(batch, record []byte) []byte {
	return append(binary.AppendUvarint(batch, uint64(len(record))), record...)
}

func sealBatch(batch []byte, m marker, first flowfile.Position) []byte {
	copy(batch[frame.Overhead:], m[:])
	binary.LittleEndian.PutUint64(batch[frame.Overhead+markerSize:], uint64(first))
	frame.Seal(batch)
	return batch
}

// batch is a whole batch in a log file. A batch is written only once all records before it are synced.
type batch struct {
	start, end int // Offsets in the scanned bytes.
	first      flowfile.Position
	records    [][]byte
}

// nextBatch finds the first whole batch at or after from.
func nextBatch(data []byte, from int, m marker) (batch, bool) {
	for from+frame.Overhead < len(data) {
		skip := bytes.Index(data[from+frame.Overhead:], m[:])
		if skip < 0 {
			break
		}
		from += skip
		if payload, ok := frame.Next(data[from:]); ok && len(payload) >= batchHeaderSize-frame.Overhead {
			b := batch{start: from, end: from + frame.Overhead + len(payload)}
			b.first = flowfile.Position(binary.LittleEndian.Uint64(payload[markerSize:]))
			records := flowfile.NewDecoder(payload[markerSize+8:])
			for records.More() {
				b.records = append(b.records, records.Blob())
			}
			if records.Err() == nil {
				return b, true
			}
		}
		from++
	}
	return batch{}, false
}

// readUsed reads a file but for the zeros behind its last batch. Most of a prepared file is zeros, and a
// takeover would otherwise spend much of its time touching memory for them.
func readUsed(dir volume.FS, name string, m marker) ([]byte, error) {
	r, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	size, err := r.Size()
	if err != nil {
		return nil, err
	}
	used, chunk := size, make([]byte, min(size, 64<<10))
	for ; used > 0; used -= int64(len(chunk)) {
		chunk = chunk[:min(used, int64(len(chunk)))]
		if _, err := r.ReadAt(chunk, used-int64(len(chunk))); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if !allZero(chunk) {
			break
		}
	}
	if used == 0 {
		return nil, nil
	}
	data := make([]byte, used)
	if _, err := r.ReadAt(data, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	// The last batch may itself end in zeros.
	if last := int64(bytes.LastIndex(data, m[:]) - frame.Overhead); last >= 0 {
		if end := min(size, last+frame.Overhead+frame.Length(data[last:])); end > used {
			return slices.Concat(data, make([]byte, end-used)), nil
		}
	}
	return data, nil
}

func allZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// readSegment reads a log file, and turns its absence into damage.
func readSegment(dir volume.FS, s segment) ([]byte, error) {
	data, err := readUsed(dir, s.name(), s.marker)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &frame.DamageError{File: volume.Path(dir, s.name()), Reason: "the file is missing"}
	}
	if err != nil {
		return nil, err
	}
	// A bad header alone loses nothing, and is normal in a file that was never synced.
	if err := logFormat.CheckHeader(volume.Path(dir, s.name()), data); errors.Is(err, frame.ErrNewer) {
		return nil, err
	}
	return data, nil
}

// HoleError is a range of synced records that cannot be read.
type HoleError struct {
	*frame.DamageError
	First, Last flowfile.Position
}

func (h *HoleError) Unwrap() error { return h.DamageError }

func newHole(dir volume.FS, s segment, offset int64, first, last flowfile.Position) *HoleError {
	return &HoleError{
		DamageError: &frame.DamageError{
			File: volume.Path(dir, s.name()), Offset: offset,
			Reason: fmt.Sprintf("commits %d to %d were synced and cannot be read", first, last),
		},
		First: first, Last: last,
	}
}
