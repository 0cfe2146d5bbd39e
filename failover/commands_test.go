package failover_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/internal/dev"
	pb "github.com/understudy/understudy/proto"
)

// TestOperatorsDay goes through the commands as a user would.
func TestOperatorsDay(t *testing.T) {
	c := start(t, dev.Options{Nodes: 1, Standbys: 1})
	c.send(5)
	c.await(func(s *pb.Status) bool { return s.Node("node-1").GetQueued() == 5 })
	var report struct {
		Nodes []struct {
			State         string
			Epoch, Queued uint64
			Primary       bool
		}
		Problems []string
	}
	c.must(json.Unmarshal(c.run("status --json --check", 0, `"paused":false`, `"problems":[]`), &report))
	if n := report.Nodes[0]; n.State != "running" || n.Epoch != 1 || n.Queued != 5 || !n.Primary {
		t.Fatalf("status has %+v", n)
	}
	s := c.whole()
	owner := s.Node("node-1").GetWorker()
	standby := c.owners("/standby")[0]
	if primary := c.owners("/primary"); !slices.Equal(primary, []string{owner}) || standby == owner {
		t.Fatalf("the role checks give primary %v and standby %s, and the owner is %s", primary, standby, owner)
	}

	c.run("drill", 2, "kill-leader", "drill needs one of these commands")
	c.run("switchover", 2, "--help")
	c.run("members frobnicate", 2, "frobnicate")
	c.run("node frobnicate", 2, "frobnicate")
	c.run("explain node-9", 1, `node "node-9" not found`)
	c.run("switchover node-1 --to nobody", 1, `worker "nobody" not found`)
	c.run("switchover node-1 --to "+owner, 1, "already runs on")
	c.run("node add ../escape", 1, "is not a name")
	c.run("settings heartbeat=fast", 1, `"fast" is not a value like "100 ms"`)
	c.run("worker remove "+standby, 1, "stop its process first")
	c.run("snapshot restore stopped.yaml", 1, "not a snapshot")

	c.run("preflight", 0, "node-1 would fail over to "+standby, "port", "space")
	c.run("pause node-1", 0)
	c.run("preflight", 1, "failover is paused")
	c.run("status --check", 1, "its failover is paused")
	c.run("explain node-1", 0, "Brake: paused", "supervisor resume node-1")
	c.run("drain "+owner, 1, "failover is paused")
	c.run("resume node-1", 0)

	c.run("drain "+owner, 0)
	c.run("events node-1", 0, standby+" runs node-1 at epoch 2 after a switchover", "5 recovered, at most 0 delivered twice")
	c.run("preflight", 1, owner+" is drained")
	c.run("drain "+standby, 1, "no other worker can take it")
	c.run("drain --undo "+owner, 0)

	// SIGTERM is a switchover too.
	before := c.whole()
	c.must(c.End(c.ctx, syscall.SIGTERM, standby))
	if receipt := c.moved(before).GetTakeover(); receipt.GetKind() != pb.TakeoverKind_TAKEOVER_KIND_SWITCHOVER {
		t.Fatalf("SIGTERM led to %v", receipt)
	}
	c.until("the worker's removal", func() bool {
		_, err := c.Client.RemoveWorker(c.ctx, &pb.RemoveWorkerRequest{Worker: standby})
		return err == nil
	})
	c.run("preflight", 1, "there is no other worker")

	c.run("node start node-1 --stopped", 0)
	c.await(func(s *pb.Status) bool { return len(s.Node("node-1").GetListeners()) == 0 })
	c.run("node start node-1", 0)
	c.send(5)
	c.deliver()
}

// TestMissingMount gives the preferred standby an empty directory where the volumes should be.
func TestMissingMount(t *testing.T) {
	empty := t.TempDir()
	c := start(t, dev.Options{Nodes: 1, Supervisors: 1, EditWorker: func(w *config.Worker) {
		if w.Name == "worker-2" {
			w.Priority, w.Storage = 1, []config.Storage{{Path: empty}}
		}
	}})
	c.send(10)
	c.must(c.AddWorker("worker-2"))
	c.whole()
	c.run("preflight", 1, "worker-2 finds the volume empty")
	c.run("switchover node-1", 1, "node-1 runs on worker-1 instead", "is its disk mounted?")
	c.run("drain worker-1", 1, "node-1 cannot leave worker-1", "is its disk mounted?")
	c.run("drain worker-1 --undo", 0)

	c.must(c.AddWorker("worker-3"))
	before := c.whole()
	c.run("preflight", 0, "would fail over to worker-3")
	c.kill("worker-1")
	if n := c.moved(before); n.GetWorker() != "worker-3" {
		t.Fatalf("the node went to %s", n.GetWorker())
	}
	if _, err := os.Stat(filepath.Join(empty, "node-1")); err == nil {
		t.Fatal("the empty directory was formatted")
	}
	c.deliver()
}

// TestLaunchAndWebhook also checks that a webhook that fails, across a change of leader, misses nothing.
func TestLaunchAndWebhook(t *testing.T) {
	var mu sync.Mutex
	var down bool
	received := map[uint64]string{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Event struct {
				Sequence uint64
				Type     string
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || down {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		received[body.Event.Sequence] = body.Event.Type
	}))
	defer server.Close()
	locked := func(do func() bool) bool {
		mu.Lock()
		defer mu.Unlock()
		return do()
	}
	launches := filepath.Join(t.TempDir(), "launches")
	c := start(t, dev.Options{Nodes: 1, Standbys: 1, EditSupervisor: func(s *config.Supervisor) {
		s.Webhooks = []string{server.URL + "/secret-token"}
	}})
	// The launch command comes only now, or it would stand in for workers that are slow to start.
	supervisors := c.Names("supervisor")
	c.kill(supervisors...)
	for _, name := range supervisors {
		s := c.SupervisorConfig(name)
		s.Launch.Command = []string{"sh", "-c", `echo "$UNDERSTUDY_WORKER" >> "$0"`, launches}
		c.must(config.Write(c.Config(name), s))
	}
	before := c.whole()
	c.until("the first delivery", func() bool { return locked(func() bool { down = len(received) > 0; return down }) })

	c.kill(before.Node("node-1").GetWorker())
	c.until("a launch", func() bool {
		names, _ := os.ReadFile(launches)
		return bytes.HasPrefix(names, []byte("standby-1\n"))
	})
	c.kill(before.GetLeader())
	c.must(c.AddWorker("standby-1"))
	c.await(func(s *pb.Status) bool {
		return s.Worker("standby-1").GetState() == pb.WorkerState_WORKER_STATE_STANDBY
	})
	if names, _ := os.ReadFile(launches); bytes.Count(names, []byte("standby-1")) != 1 {
		t.Errorf("launched %q", names)
	}

	locked(func() bool { down = false; return true })
	history, err := c.Client.ListEvents(c.ctx, &pb.ListEventsRequest{})
	c.must(err)
	since := slices.IndexFunc(history.GetEvents(), func(e *pb.Event) bool { return e.GetType() == "worker-dead" })
	for _, e := range history.GetEvents()[since:] {
		c.until(e.GetMessage(), func() bool { return locked(func() bool { return received[e.GetSequence()] == e.GetType() }) })
	}
	if log, _ := os.ReadFile(c.Log(before.GetLeader())); bytes.Contains(log, []byte("secret-token")) {
		t.Error("the webhook's URL is in the log")
	}
}

// TestTwoProcessesWithOneName is a config copied to a second host unchanged.
func TestTwoProcessesWithOneName(t *testing.T) {
	c := start(t, dev.Options{Nodes: 1, Supervisors: 1, EditWorker: func(w *config.Worker) { w.Name = "worker-1" }})
	before := c.whole()
	c.must(c.AddWorker("worker-2"))
	s := c.await(func(s *pb.Status) bool { return strings.Contains(fmt.Sprint(s.GetProblems()), "calls itself worker-1") })
	if got, want := s.Node("node-1").GetWorkerPid(), before.Node("node-1").GetWorkerPid(); got != want {
		t.Fatalf("the node went from process %d to its twin %d", want, got)
	}
	c.kill("worker-1")
	if got := c.moved(before).GetWorkerPid(); int(got) != c.Pid("worker-2") {
		t.Fatalf("process %d runs the node, not the twin", got)
	}
}
