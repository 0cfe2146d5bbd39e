package state

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/understudy/understudy/internal/units"
	pb "github.com/understudy/understudy/proto"
)

// JSON drops a field that it does not know, so a rename loses data without an error. The fixture gives every command
// and field a value, and these tests demand each value back.

var record = flag.String("record", "", "write a snapshot and batches of today's format to this new `directory`")

// A fixture is never written again: a later format gets a directory of its own.
const (
	version1     = "testdata/version1"
	snapshotFile = "snapshot.json.gz"
	batchesFile  = "batches.jsonl"
)

// The fixture has a node for each of these, under the name that is given here.
var (
	storedPhases = map[string]Phase{"unplaced": Unplaced, "opening": Opening, "running": Running, "releasing": Releasing, "vacant": Vacant}
	storedCauses = map[string]Cause{"died": Died, "stalled": Stalled, "failed": Failed, "refused": Refused, "outdated": Outdated, "released": Released}
)

func TestVersion1SnapshotLosesNothing(t *testing.T) {
	if *record != "" {
		recordSnapshot(t, *record)
	}
	stored, err := os.ReadFile(filepath.Join(version1, snapshotFile))
	noErrors(t, err)
	s, err := ReadSnapshot(bytes.NewReader(stored))
	noErrors(t, err)
	again, err := s.Snapshot()
	noErrors(t, err)
	wantKept(t, "snapshot", parseJSON(t, gunzip(t, stored)), parseJSON(t, gunzip(t, again)))
	for name, phase := range storedPhases {
		if got := s.Nodes[name].Phase; got != phase {
			t.Errorf("the stored phase %q is now called %q", got, phase)
		}
	}
	for name, cause := range storedCauses {
		if got := s.Nodes[name].Cause; got != cause {
			t.Errorf("the stored cause %q is now called %q", got, cause)
		}
	}
}

func TestVersion1BatchesLoseNothing(t *testing.T) {
	if *record != "" {
		recordBatches(t, *record)
	}
	entries, err := os.ReadFile(filepath.Join(version1, batchesFile))
	noErrors(t, err)
	for stored := range bytes.SplitSeq(bytes.TrimSpace(entries), []byte("\n")) {
		b, err := DecodeBatch(stored)
		noErrors(t, err)
		again, err := b.Encode()
		noErrors(t, err)
		wantKept(t, fmt.Sprintf("%T", b.Commands[0]), parseJSON(t, stored), parseJSON(t, again))
	}
}

// wantKept demands that got has all of stored. It may have more, so that fields can be added.
func wantKept(t *testing.T, path string, stored, got any) {
	t.Helper()
	switch stored := stored.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for key, value := range stored {
				wantKept(t, path+"."+key, value, got[key])
			}
			return
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(stored) {
			for i, value := range stored {
				wantKept(t, fmt.Sprintf("%s[%d]", path, i), value, got[i])
			}
			return
		}
	default:
		if stored == got {
			return
		}
	}
	t.Errorf("%s was stored as %v, and is now %v", path, stored, got)
}

func parseJSON(t *testing.T, data []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	noErrors(t, decoder.Decode(&value))
	return value
}

func gunzip(t *testing.T, data []byte) []byte {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(data))
	noErrors(t, err)
	data, err = io.ReadAll(r)
	noErrors(t, err)
	return data
}

func noErrors(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func recordSnapshot(t *testing.T, dir string) {
	t.Helper()
	var s State
	(&filler{t: t}).fill(reflect.ValueOf(&s).Elem())
	full := slices.Collect(maps.Values(s.Nodes))[0]
	s.Nodes = map[string]*Node{full.Name(): full}
	for name, phase := range storedPhases {
		s.Nodes[name] = &Node{Spec: &pb.NodeSpec{Name: name}, Phase: phase, Move: &Move{}}
	}
	s.Nodes["running"].Move = nil
	for name, cause := range storedCauses {
		s.Nodes[name] = &Node{Spec: &pb.NodeSpec{Name: name}, Phase: Vacant, Cause: cause, Move: &Move{}}
	}
	data, err := s.Snapshot()
	noErrors(t, err, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, snapshotFile), data, 0o644))
}

func recordBatches(t *testing.T, dir string) {
	t.Helper()
	f := &filler{t: t}
	var entries []byte
	for _, name := range slices.Sorted(maps.Keys(commandTypes)) {
		command, _ := reflect.TypeAssert[Command](f.filled(commandTypes[name]))
		entry, err := Batch{Time: f.time(), Commands: []Command{command}}.Encode()
		noErrors(t, err)
		entries = append(append(entries, entry...), '\n')
	}
	noErrors(t, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, batchesFile), entries, 0o644))
}

// filler gives everything a value that is not zero, and where it can, one of its own.
type filler struct {
	t     *testing.T
	count int64
}

func (f *filler) time() time.Time { return time.Unix(1_800_000_000+f.count, f.count).UTC() }

func (f *filler) filled(kind reflect.Type) reflect.Value {
	v := reflect.New(kind).Elem()
	f.fill(v)
	return v
}

func (f *filler) fill(v reflect.Value) {
	f.count++
	switch kind := v.Type(); {
	case kind == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(f.time()))
	case kind == reflect.TypeFor[units.Duration]():
		v.SetInt(f.count * int64(time.Millisecond))
	case kind.Kind() == reflect.Bool:
		v.SetBool(true)
	case kind.Kind() == reflect.String:
		v.SetString(fmt.Sprint("text-", f.count))
	case kind.Kind() == reflect.Uint64:
		v.SetUint(1<<60 + uint64(f.count)) // No narrower type holds it, nor does a float.
	case v.CanUint():
		v.SetUint(uint64(f.count%255 + 1))
	case v.CanInt():
		v.SetInt(f.count)
	case v.CanFloat():
		v.SetFloat(float64(f.count) + 0.5)
	case kind.Kind() == reflect.Pointer:
		v.Set(f.filled(kind.Elem()).Addr())
	case kind.Kind() == reflect.Slice:
		v.Set(reflect.Append(v, f.filled(kind.Elem())))
	case kind.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(kind))
		v.SetMapIndex(f.filled(kind.Key()), f.filled(kind.Elem()))
	case kind.Kind() == reflect.Struct:
		_, generated := reflect.TypeAssert[proto.Message](v.Addr())
		for field, value := range v.Fields() {
			if field.IsExported() {
				f.fill(value)
			} else if !generated {
				f.t.Fatalf("%s.%s cannot be stored", kind, field.Name)
			}
		}
	default:
		f.t.Fatalf("cannot fill a %s", kind)
	}
}
