package consensus_test

import (
	"archive/zip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/understudy/understudy/failover/consensus"
	"github.com/understudy/understudy/failover/state"
	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/internal/wake"
	pb "github.com/understudy/understudy/proto"
)

var record = flag.String("record", "", "write a supervisor's directory of today's format to this new zip `file`")

// A stored directory is never written again: a later format gets a file of its own.
const (
	version1     = "testdata/version1.zip"
	version1Term = 3
)

// The fixture's snapshot has the cluster up to epoch 1 of its node, and only its log has the failover to epoch 2.
func TestVersion1OpensWhole(t *testing.T) {
	if *record != "" {
		recordDirectory(newGroup(t), *record)
	}
	g := newGroup(t)
	c := g.config("a")
	c.Founders = nil
	archive, err := zip.OpenReader(version1)
	g.must(err)
	g.must(errors.Join(os.CopyFS(c.Dir, archive), archive.Close()))
	if !consensus.HasLog(c.Dir) {
		t.Fatal("the log was not found")
	}

	other := c
	other.Name = "b"
	if m, err := consensus.Open(other); err == nil {
		t.Fatal("another member could take the directory", m.Close())
	} else if !strings.Contains(err.Error(), "belongs to a of cluster test") {
		t.Fatal(err)
	}

	m := g.lead(c)
	s := m.State()
	if !slices.Equal(m.Members(), []string{"a"}) || m.Term() <= version1Term {
		t.Errorf("the members are %v, in term %d", m.Members(), m.Term())
	}
	if s.Cluster != "test" || s.Settings.MissedHeartbeats != 7 || s.Addresses["a"] != "127.0.0.1:7000" || !s.Paused ||
		s.Flow.GetRevision() != 2 || string(s.Flow.GetSource()) != "second" || len(s.Revisions) != 1 ||
		!s.Registered("w1", "first") || !s.Registered("w2", "second") {
		t.Errorf("the state is %+v", s)
	}
	n := s.Nodes["n"]
	if n == nil || n.Epoch != 2 || n.Phase != state.Running || n.Worker != "w2" || n.Home != "w1" || !n.Formatted || n.Receipt.GetFrom() != "w1" {
		t.Errorf("the node is %+v", n)
	}
	var takeovers []string
	for _, e := range s.Events {
		if e.GetType() == "takeover" {
			takeovers = append(takeovers, e.GetWorker())
		}
	}
	if !slices.Equal(takeovers, []string{"w1", "w2"}) {
		t.Errorf("the history is %v", s.Events)
	}
	g.commit(m, state.SetPaused{})
}

// lead starts a member that is the only voter, and waits until it has applied its log.
func (g *group) lead(c consensus.Config) *consensus.Member {
	g.t.Helper()
	m, err := consensus.Open(c)
	g.must(err)
	g.members[c.Name], g.stops[c.Name] = m, func() { g.must(m.Close()) }
	for !m.Leading() {
		if !wake.Wait(g.ctx, nil, 5*time.Millisecond) {
			g.t.Fatalf("it never led %v", m.Members())
		}
	}
	return m
}

// commit makes each command an entry of its own.
func (g *group) commit(m *consensus.Member, commands ...state.Command) {
	g.t.Helper()
	for _, c := range commands {
		refusals, err := m.Propose(g.ctx, c)
		g.must(errors.Join(append(refusals, err)...))
	}
}

func recordDirectory(g *group, path string) {
	c := g.config("a")
	c.Founders = []string{"a"}
	m := g.lead(c)
	g.commit(m,
		state.Form{Cluster: "test", Settings: config.DefaultSettings(), Nodes: []*pb.NodeSpec{{Name: "n"}}, Flow: &pb.Flow{Source: []byte("first")}},
		state.UpdateSettings{Values: map[string]string{"missed_heartbeats": "7"}},
		state.SetAddress{Supervisor: "a", Address: "127.0.0.1:7000"},
		state.Register{Hello: &pb.Hello{Name: "w1", Incarnation: "first"}},
		state.Grant{Node: "n", Worker: "w1", Incarnation: "first"},
		state.Serve{Node: "n", Epoch: 1, Format: 1},
	)
	snapshotted := m.LastIndex()
	g.stop("a")

	// Compact as a longer log would be, so that the state cannot be had without the snapshot.
	log, err := raftboltdb.NewBoltStore(filepath.Join(c.Dir, "raft.db"))
	g.must(err)
	g.must(errors.Join(log.DeleteRange(1, snapshotted-1), log.Close()))

	m = g.lead(c)
	g.commit(m,
		state.Register{Hello: &pb.Hello{Name: "w2", Incarnation: "second"}},
		state.Vacate{Node: "n", Epoch: 1, Cause: state.Died},
		state.Grant{Node: "n", Epoch: 1, Worker: "w2", Incarnation: "second"},
		state.Serve{Node: "n", Epoch: 2, Format: 1},
		state.ApplyFlow{Flow: &pb.Flow{Source: []byte("second")}},
		state.SetPaused{Paused: true},
	)
	// The member still runs, since Close would put these entries into a snapshot.
	file, err := os.Create(path)
	g.must(err)
	archive := zip.NewWriter(file)
	g.must(errors.Join(archive.AddFS(os.DirFS(c.Dir)), archive.Close(), file.Close()))
	g.t.Logf("recorded term %d", m.Term())
}
