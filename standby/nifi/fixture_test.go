//go:build linux

package nifi

import (
	"archive/zip"
	"errors"
	"flag"
	"io/fs"
	"os"
	"testing"

	"github.com/understudy/understudy/node/volume"
)

var record = flag.String("record", "", "write an enrolled volume of today's format to this new zip `file`")

// A stored volume is never written again: a later format gets a file of its own.
const version1 = "testdata/version1.zip"

var version1Files = map[string]string{
	"flowfile_repository/journal": "journal", "content_repository/claim": "content", "big/claim": "more", "provenance_repository/events": "events",
	"database_repository/history": "history", "state/local/checkpoint": "state", "conf/flow.json.gz": "flow", "conf/archive/flow": "old flow",
	"assets/asset": "asset", "nar_repository/nar": "nar",
}

func TestVersion1OpensWhole(t *testing.T) {
	if *record != "" {
		recordVolume(t, *record)
	}
	root := t.TempDir()
	archive, err := zip.OpenReader(version1)
	must(t, err)
	must(t, errors.Join(os.CopyFS(root, archive), archive.Close()))
	e := storedEnrolment(t, root, nil)
	owner, err := open(t, e, 1)
	must(t, err)
	must(t, owner.Stop())
	must(t, e.Undo())
	for name, want := range version1Files {
		if got, err := fs.ReadFile(os.DirFS(e.NiFi.Home), name); string(got) != want {
			t.Errorf("%s holds %q: %v", name, got, err)
		}
	}
}

func storedEnrolment(t *testing.T, root string, files map[string]string) Enrolment {
	e := Enrolment{NiFi: newHome(t, files), Cluster: "c", Node: "n", Layout: volume.Under(root), Moving: func(_, _ string) {}}
	e.NiFi.Properties[secretKey] = "the fixture's key"
	return e
}

func recordVolume(t *testing.T, path string) {
	t.Helper()
	root := t.TempDir()
	must(t, storedEnrolment(t, root, version1Files).Enroll())
	file, err := os.Create(path)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), file.Close()))
}
