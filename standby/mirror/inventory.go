package mirror

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	pb "github.com/understudy/understudy/proto"
)

// bucketCount is how many digests two copies compare first. Only the files in buckets that differ are listed, so a
// takeover neither reads nor sends anything in proportion to the backlog.
const bucketCount = 512

// maxSums keeps the answer of a large copy that is far behind within one message. Past it, a sealed file that differs is sent whole.
const maxSums = 1 << 20

func bucketOf(path string) uint32 { return uint32(xxhash.Sum64String(path) % bucketCount) }

// buckets returns a digest of each bucket's files, or zero if one of them is not sealed.
func (r *Replica) buckets() []uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	digests := make([]uint64, bucketCount)
	var unsealed []uint32
	for _, f := range r.files {
		if f.digest != 0 {
			digests[bucketOf(f.path)] += f.digest &^ 1
		} else {
			unsealed = append(unsealed, bucketOf(f.path))
		}
	}
	for i := range digests {
		digests[i] |= 1
	}
	for _, i := range unsealed {
		digests[i] = 0
	}
	return digests
}

// inBuckets returns the files in some buckets.
func (r *Replica) inBuckets(buckets []uint32) []*file {
	var chosen [bucketCount]bool
	for _, i := range buckets {
		chosen[i%bucketCount] = true
	}
	return r.selected(func(f *file) bool { return chosen[bucketOf(f.path)] })
}

// inventory answers an owner's digests.
func (r *Replica) inventory(theirs []uint64) *pb.MirrorAnswer {
	answer := &pb.MirrorAnswer{}
	for i, own := range r.buckets() {
		if own == 0 || i >= len(theirs) || own != theirs[i] {
			answer.Buckets = append(answer.Buckets, uint32(i))
		}
	}
	sums := 0
	for _, f := range r.inBuckets(answer.GetBuckets()) {
		entry := f.describe()
		if sums += len(entry.GetSums()); sums > maxSums && entry.GetDigest() != 0 {
			entry.Sums = nil
		}
		answer.Files = append(answer.Files, entry)
	}
	return answer
}

// describe vouches only for settled bytes and for zeros. Others may be in the cache alone, after a failed sync.
func (f *file) describe() *pb.MirrorFile {
	f.mu.Lock()
	defer f.mu.Unlock()
	entry := f.entryLocked(0)
	entry.Digest = f.digest
	f.publish(func() {
		for i := range entry.GetSums() {
			if f.replica.rotten[block{f, i}] {
				entry.Sums[i], entry.Digest = 0, 0
			}
		}
	})
	b := borrowBuffer()
	defer b.giveBack()
	for entry.ZerosFrom = f.size; entry.GetZerosFrom() > f.settled; {
		start := int64(blocks(entry.GetZerosFrom())-1) * blockSize
		data, err := f.read(b, start, entry.GetZerosFrom()-start)
		if err != nil {
			break
		}
		if entry.ZerosFrom = start + beforeZeros(data); entry.GetZerosFrom() > start {
			break
		}
	}
	return entry
}

// beforeZeros returns how much of a block comes before the zeros at its end.
func beforeZeros(data []byte) int64 {
	if bytes.Equal(data, zeros[:len(data)]) {
		return 0
	}
	return int64(len(bytes.TrimRight(data, "\x00")))
}
