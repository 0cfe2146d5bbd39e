package standby

import (
	"errors"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/understudy/understudy/internal/config"
)

var record = flag.String("record", "", "write a worker's directory of today's format to this new `directory`")

// A stored directory is never written again: a later format gets one of its own.
const version1 = "testdata/version1"

var version1Runs = []run{{Incarnation: "clean", Boot: "first", Clean: true}, {Incarnation: "killed", Boot: "second"}}

func TestVersion1RunsAreKept(t *testing.T) {
	worker := func(dir string) *config.Worker { return &config.Worker{Name: "w", Dir: dir, NiFi: &config.NiFi{}} }
	if *record != "" {
		var l runLog
		_, err := l.begin(worker(*record), "")
		l.Runs = version1Runs
		if err := errors.Join(err, l.save()); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(version1)); err != nil {
		t.Fatal(err)
	}
	var l runLog
	ended, err := l.begin(worker(dir), "next")
	if err != nil || !slices.Contains(ended, "clean") || !slices.Equal(l.Runs[:len(l.Runs)-1], version1Runs) {
		t.Fatalf("it vouches for %q of %+v: %v", ended, l.Runs, err)
	}
}
