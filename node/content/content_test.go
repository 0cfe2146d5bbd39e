package content_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/understudy/understudy/node/content"
	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/volume"
	"github.com/understudy/understudy/node/volume/memory"
)

// nearBoundary draws sizes round the multiples of a chunk, where the arithmetic can go wrong.
func nearBoundary(t *rapid.T, name string, limit int) int {
	return min(limit, max(0, rapid.IntRange(0, 40).Draw(t, name)*16<<10+rapid.IntRange(-2, 2).Draw(t, name+" slack")))
}

func TestAnyRangeOfAnyBodyReadsBack(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rapid.Check(t, func(t *rapid.T) {
		repository := content.New(content.Options{Directories: memory.New().Layout().Of(volume.Content), Epoch: 1, Now: time.Now})
		batch := repository.NewBatch()
		for range 3 {
			body := noise[:nearBoundary(t, "size", len(noise))]
			head := nearBoundary(t, "head", len(body))
			claim, err := batch.Write(func(w io.Writer) error {
				_, _ = w.Write(body[:head])
				_, err := io.Copy(w, iotest.HalfReader(bytes.NewReader(body[head:])))
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			start := nearBoundary(t, "start", len(body))
			want := body[start:][:nearBoundary(t, "length", len(body)-start)]
			claim = claim.Slice(int64(start), int64(len(want)))
			skip := nearBoundary(t, "skip", len(want))
			var copied bytes.Buffer
			r := batch.Open(claim)
			if _, err = io.CopyN(&copied, r, int64(skip)); err == nil {
				_, err = io.Copy(&copied, r)
			}
			_, _ = r.Seek(int64(skip), io.SeekStart)
			read, readErr := io.ReadAll(r)
			if err != nil || readErr != nil || !bytes.Equal(copied.Bytes(), want) || !bytes.Equal(read, want[skip:]) {
				t.Fatalf("copied %d and read %d of %d bytes: %v, %v", copied.Len(), len(read), len(want), err, readErr)
			}
		}
	})
}

func TestCheckFindsAnyDamageBeyondWhatIsTrusted(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		disk := memory.New()
		repository := content.New(content.Options{Directories: disk.Layout().Of(volume.Content), Epoch: 1, Now: time.Now})
		batch := repository.NewBatch()
		claim, err := batch.Put(make([]byte, 1+nearBoundary(t, "size", 1<<20)))
		if err = errors.Join(err, batch.Flush()); err != nil {
			t.Fatal(err)
		}
		check := func(trusted int) error {
			defer repository.Close()
			return repository.Check(claim.Slice(0, 1), func(volume.Directory, string) int64 { return int64(trusted) })
		}
		if err := check(0); err != nil {
			t.Fatal(err)
		}
		var at, size int
		disk.Damage("content/"+volume.Name("content", 1, uint64(claim.File.Number)), func(data []byte) []byte {
			at, size = rapid.IntRange(int(claim.Offset), len(data)-1).Draw(t, "damage"), len(data)
			data[at] ^= 1
			return data
		})
		if err := check(rapid.IntRange(0, at).Draw(t, "trusted")); !frame.IsDamage(err) {
			t.Fatal("it found", err)
		}
		if err := check(size); err != nil {
			t.Fatal(err)
		}
	})
}

// Reading ahead must never show a body as it was before it was written, nor another's bytes.
func TestSmallBodiesReadBackInAnyOrder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		repository := content.New(content.Options{Directories: memory.New().Layout().Of(volume.Content), Epoch: 1, Now: time.Now})
		batch, next := repository.NewBatch(), 0
		var claims []flowfile.Claim
		for range 200 {
			if next == len(claims) || rapid.Bool().Draw(t, "write") {
				claim, err := batch.Put(bytes.Repeat([]byte{byte(len(claims))}, rapid.IntRange(1, 5000).Draw(t, "size")))
				if err != nil {
					t.Fatal(err)
				}
				claims = append(claims, claim)
				continue
			}
			if rapid.IntRange(0, 9).Draw(t, "jump") == 5 {
				next = rapid.IntRange(0, len(claims)-1).Draw(t, "to")
			}
			if read, err := io.ReadAll(batch.Open(claims[next])); err != nil || !bytes.Equal(read, bytes.Repeat([]byte{byte(next)}, int(claims[next].Length))) {
				t.Fatalf("body %d read as %d bytes: %v", next, len(read), err)
			}
			next++
		}
	})
}
