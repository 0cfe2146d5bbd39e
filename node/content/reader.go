package content

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
)

const storedChunk = chunkSize + sumSize

// Reader streams a claim, and returns only bytes that passed their checksum. Content that is
// damaged, missing or on a lost disk gives a *frame.DamageError.
type Reader struct {
	repository *Repository
	claim      flowfile.Claim
	position   int64 // In the claim.
	err        error
	ahead      *window // May be nil.

	buffer *[]byte
	stored []byte // Checked chunks, the first of which holds the position.
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Open returns a reader of committed content. Errors show at the first read.
func (r *Repository) Open(claim flowfile.Claim) *Reader { return &Reader{repository: r, claim: claim} }

// Err returns the failure that ended reading, if any.
func (r *Reader) Err() error { return r.err }

// next returns the checked bytes at the position, up to the end of their chunk.
func (r *Reader) next(want int64) ([]byte, error) {
	if r.err != nil {
		return nil, r.err
	}
	left := r.claim.Length - r.position
	if left <= 0 {
		return nil, io.EOF
	}
	at := r.claim.Skip + r.position
	if len(r.stored) == 0 {
		if r.err = r.fill(at/chunkSize, (at+min(left, want, bufferSize)-1)/chunkSize); r.err != nil {
			return nil, r.err
		}
	}
	chunk := r.stored[at%chunkSize : min(len(r.stored), storedChunk)-sumSize]
	return chunk[:min(int64(len(chunk)), left)], nil
}

func (r *Reader) advance(n int) {
	if r.position += int64(n); n > 0 && (r.claim.Skip+r.position)%chunkSize == 0 {
		r.stored = r.stored[min(len(r.stored), storedChunk):]
	}
}

// fill reads and checks the body's chunks from first to last.
func (r *Reader) fill(first, last int64) error {
	c := r.claim
	offset := c.Offset + first*storedChunk
	size := int(min(c.Body, (last+1)*chunkSize) - first*chunkSize + (last-first+1)*sumSize)
	if r.buffer == nil {
		r.buffer, _ = buffers.Get().(*[]byte)
	}
	*r.buffer = slices.Grow((*r.buffer)[:0], size)[:size]
	d := r.repository.directory(c.File.Directory)
	if d == nil {
		return &frame.DamageError{File: name(c.File), Offset: offset, Reason: "its content directory is not available"}
	}
	if r.ahead.serve(&r.repository.readers, d.FS, c.File, *r.buffer, offset) && r.check(d.FS, offset) == nil {
		return nil
	}
	err := r.read(d.FS, offset)
	if frame.IsDamage(err) && volume.Mend(d.FS, name(c.File), offset, int64(size)) {
		return r.read(d.FS, offset)
	}
	return err
}

// read fills the buffer from offset, and checks it.
func (r *Reader) read(dir volume.FS, offset int64) error {
	switch n, err := r.repository.readers.readAt(dir, r.claim.File, *r.buffer, offset); {
	case n == len(*r.buffer):
		return r.check(dir, offset)
	case errors.Is(err, io.EOF):
		return r.damage(dir, offset+int64(n), "the file ends too soon")
	case errors.Is(err, fs.ErrNotExist):
		return r.damage(dir, offset, "the file is missing")
	case errors.Is(err, syscall.EIO):
		return r.damage(dir, offset, err.Error())
	default:
		return fmt.Errorf("read content: %w", err)
	}
}

func (r *Reader) damage(dir volume.FS, offset int64, reason string) error {
	return &frame.DamageError{File: volume.Path(dir, name(r.claim.File)), Offset: offset, Reason: reason}
}

// check accepts the buffer as the chunks from offset on.
func (r *Reader) check(dir volume.FS, offset int64) error {
	for stored := range slices.Chunk(*r.buffer, storedChunk) {
		chunk := stored[:len(stored)-sumSize]
		if binary.LittleEndian.Uint32(stored[len(chunk):]) != sum(r.claim.File, offset, chunk) {
			return r.damage(dir, offset, "the checksum does not match")
		}
		offset += storedChunk
	}
	r.stored = *r.buffer
	return nil
}

func (r *Reader) Read(p []byte) (int, error) {
	total := 0
	for total < len(p) {
		// A reader that has come this far is streaming, and is worth reading ahead for.
		chunk, err := r.next(max(int64(len(p)-total), r.position))
		if err != nil && total == 0 {
			return 0, err
		}
		if err != nil {
			break
		}
		n := copy(p[total:], chunk)
		r.advance(n)
		total += n
	}
	return total, nil
}

// WriteTo spares io.Copy its buffer, and hands w all the chunks of one read in one write.
func (r *Reader) WriteTo(w io.Writer) (int64, error) {
	for total := int64(0); ; {
		joined, err := r.next(bufferSize)
		if errors.Is(err, io.EOF) {
			return total, nil
		}
		if err != nil {
			return total, err
		}
		// Each chunk moves down over the checksums before it.
		for r.advance(len(joined)); len(r.stored) > 0 && r.position < r.claim.Length; {
			chunk, _ := r.next(0)
			joined = append(joined, chunk...)
			r.advance(len(chunk))
		}
		n, err := w.Write(joined)
		if total += int64(n); err != nil {
			return total, err
		}
	}
}

// Seek implements io.Seeker.
func (r *Reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.position
	case io.SeekEnd:
		offset += r.claim.Length
	}
	if offset < 0 {
		return 0, errors.New("seek before the start of the content")
	}
	r.position, r.stored = offset, nil
	return offset, nil
}

// Close gives the reader's buffer back.
func (r *Reader) Close() error {
	if r.buffer != nil {
		buffers.Put(r.buffer)
	}
	r.buffer, r.stored = nil, nil
	return nil
}

// Check reads the whole body that claim lies in, but for the chunks within the first trusted bytes of its file.
func (r *Repository) Check(claim flowfile.Claim, trusted func(d volume.Directory, name string) int64) error {
	claim.Skip = 0
	if d := r.directory(claim.File.Directory); d != nil {
		before := trusted(d.Directory, name(claim.File)) - claim.Offset
		if before >= storedSize(claim.Body) {
			return nil
		}
		claim.Skip = max(before, 0) / storedChunk * chunkSize
	}
	claim.Length = claim.Body - claim.Skip
	body := r.Open(claim)
	_, err := body.WriteTo(io.Discard)
	return errors.Join(err, body.Close())
}
