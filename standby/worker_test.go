package standby_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/understudy/understudy/internal/access"
	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/internal/rpc/rpctest"
	"github.com/understudy/understudy/internal/units"
	"github.com/understudy/understudy/internal/wake"
	pb "github.com/understudy/understudy/proto"
	"github.com/understudy/understudy/standby"
)

// These tests play the supervisor to a real worker, whose engine only notes what it is told.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fakeEngine struct {
	epoch   uint64
	duties  atomic.Pointer[standby.Duties]
	waiting atomic.Bool
	ended   context.Context
	end     context.CancelCauseFunc
}

var errStopped = errors.New("stopped")

func (e *fakeEngine) Apply(d standby.Duties) error {
	if string(d.Flow.GetSource()) == "bad" {
		return errors.New("a secret is missing \xff")
	}
	e.duties.Store(&d)
	return nil
}

func (e *fakeEngine) Status() standby.EngineStatus {
	return standby.EngineStatus{Waiting: e.waiting.Load()}
}
func (e *fakeEngine) Recovery() *pb.Recovery { return &pb.Recovery{Recovered: 7, InDoubt: 2} }
func (e *fakeEngine) Done() <-chan struct{}  { return e.ended.Done() }
func (e *fakeEngine) Err() error             { return context.Cause(e.ended) }
func (e *fakeEngine) Abort(cause error)      { e.end(cause) }
func (e *fakeEngine) Stop() error            { e.end(errStopped); return nil }

// rig is both the driver and the supervisor.
type rig struct {
	pb.UnimplementedHeartbeatsServer
	t       *testing.T
	ctx     context.Context
	stop    func()
	engines chan *fakeEngine
	opening func(standby.Takeover)
	openErr error
	orders  chan *pb.Orders
	fail    chan error
	beat    atomic.Pointer[pb.Heartbeat]
	beaten  wake.Signal
	streams atomic.Int32
}

func (*rig) Support() *pb.EngineSupport              { return &pb.EngineSupport{Name: "fake"} }
func (*rig) Inspect(standby.Takeover) *pb.Inspection { return &pb.Inspection{} }

func (r *rig) Open(_ context.Context, t standby.Takeover) (standby.Engine, error) {
	if r.opening != nil {
		r.opening(t)
	}
	if r.openErr != nil {
		return nil, r.openErr
	}
	e := &fakeEngine{epoch: t.Epoch}
	e.ended, e.end = context.WithCancelCause(context.Background())
	r.engines <- e
	return e, nil
}

func (r *rig) Beat(stream pb.Heartbeats_BeatServer) error {
	r.streams.Add(1)
	ended := make(chan error, 1)
	go func() {
		for {
			beat, err := stream.Recv()
			if err != nil {
				ended <- err
				return
			}
			r.beat.Store(beat)
			r.beaten.Notify()
		}
	}()
	for {
		select {
		case orders := <-r.orders:
			_ = stream.Send(orders)
		case err := <-r.fail:
			return err
		case <-ended:
			return nil
		}
	}
}

func newRig(t *testing.T, edit func(*rig, *config.Worker)) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	r := &rig{t: t, ctx: ctx, engines: make(chan *fakeEngine, 10), orders: make(chan *pb.Orders, 10), fail: make(chan error)}
	cluster := rpctest.New(t)
	server, err := cluster.Network(access.Supervisor, "s").Listen(ctx, "127.0.0.1:0")
	r.must(err)
	pb.RegisterHeartbeatsServer(server, r)
	c := config.DefaultWorker()
	c.Cluster, c.Name, c.Supervisors = "test", "w", map[string]string{"s": server.Address()}
	c.Storage = []config.Storage{{Name: "default", Path: t.TempDir()}}
	if edit != nil {
		edit(r, &c)
	}
	w, err := standby.New(ctx, standby.Options{Config: c, Network: cluster.Network(access.Worker, "w"), Drivers: []standby.Driver{r}, Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	var serving, working sync.WaitGroup
	run, stop := context.WithCancel(ctx)
	serving.Go(func() { _ = server.Run(ctx) })
	working.Go(func() { _ = w.Run(run) })
	r.stop = func() { stop(); working.Wait() }
	t.Cleanup(func() { r.stop(); cancel(); serving.Wait() })
	r.orders <- &pb.Orders{HeartbeatMs: 10}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

const (
	run     = pb.OrderKind_ORDER_KIND_RUN
	release = pb.OrderKind_ORDER_KIND_RELEASE
	forget  = pb.OrderKind_ORDER_KIND_FORGET
)

func (r *rig) order(o *pb.Order) {
	o.Node = &pb.NodeSpec{Name: "n", Storage: "default", Engine: "fake"}
	r.orders <- &pb.Orders{Orders: []*pb.Order{o}}
}

func (r *rig) await(done func(*pb.Heartbeat) bool) *pb.Heartbeat {
	r.t.Helper()
	for {
		beaten, beat := r.beaten.Next(), r.beat.Load()
		if beat != nil && done(beat) {
			return beat
		}
		if !wake.Wait(r.ctx, beaten, time.Minute) {
			r.t.Fatalf("the last heartbeat was %v", beat)
		}
	}
}

func (r *rig) report(done func(*pb.Report) bool) *pb.Report {
	r.t.Helper()
	return r.await(func(b *pb.Heartbeat) bool { return len(b.GetReports()) == 1 && done(b.GetReports()[0]) }).GetReports()[0]
}

func (r *rig) phase(epoch uint64, word string) *pb.Report {
	r.t.Helper()
	return r.report(func(report *pb.Report) bool { return report.GetEpoch() == epoch && pb.Word(report.GetPhase()) == word })
}

func (r *rig) running(epoch uint64) *fakeEngine {
	r.t.Helper()
	r.order(&pb.Order{Kind: run, Epoch: epoch, Version: 10 * epoch})
	r.phase(epoch, "running")
	return <-r.engines
}

func TestOrdersOfALaggingSupervisorDoNothing(t *testing.T) {
	r := newRig(t, nil)
	e := r.running(5)
	r.order(&pb.Order{Kind: run, Epoch: 4, Version: 40})
	r.order(&pb.Order{Kind: release, Epoch: 4, Version: 41})
	r.order(&pb.Order{Kind: forget, Epoch: 4})
	r.order(&pb.Order{Kind: release, Epoch: 5, Version: 49})
	r.order(&pb.Order{Kind: run, Epoch: 5, Version: 51, Primary: true})
	r.report(func(*pb.Report) bool { return e.duties.Load().Primary })
	if e.Err() != nil || len(r.engines) > 0 {
		t.Fatalf("the engine ended with %v, and %d more were opened", e.Err(), len(r.engines))
	}

	// Even an epoch that has been forgotten is never opened again.
	r.order(&pb.Order{Kind: forget, Epoch: 5})
	r.order(&pb.Order{Kind: run, Epoch: 5, Version: 50})
	if report := r.phase(5, "refused"); report.GetHigherEpoch() != 5 || len(r.engines) > 0 {
		t.Fatalf("got %v, and %d engines", report, len(r.engines))
	}
	if <-e.Done(); errors.Is(e.Err(), errStopped) {
		t.Fatal("a superseded epoch was left to finish its work")
	}
}

// The supervisors take a higher epoch as proof that the volume exists, and would never let it be formatted.
func TestAGrantThatNeverOpenedTheVolumeDoesNotSpeakForIt(t *testing.T) {
	r := newRig(t, func(r *rig, _ *config.Worker) { r.openErr = syscall.EIO })
	r.order(&pb.Order{Kind: run, Epoch: 1, Version: 1, Format: true})
	r.phase(1, "refused")
	r.order(&pb.Order{Kind: forget, Epoch: 1})
	r.await(func(b *pb.Heartbeat) bool { return len(b.GetReports()) == 0 })
	r.order(&pb.Order{Kind: run, Epoch: 1, Version: 2, Format: true})
	if report := r.phase(1, "refused"); report.GetHigherEpoch() != 0 || !strings.Contains(report.GetError(), "granted epoch 1 already") {
		t.Fatal(report)
	}
}

func TestANewNodeTakesNoDataUntilItsVolumeIsOnRecord(t *testing.T) {
	r := newRig(t, nil)
	r.order(&pb.Order{Kind: run, Epoch: 1, Version: 1, Format: true})
	r.phase(1, "formatted")
	if e := <-r.engines; e.duties.Load() != nil {
		t.Fatal("the flow was started")
	}
	r.order(&pb.Order{Kind: run, Epoch: 1, Version: 2})
	if recovery := r.phase(1, "running").GetRecovery(); recovery.GetRecovered() != 7 || recovery.GetInDoubt() != 0 {
		t.Fatalf("outside a failover nothing is in doubt, but got %v", recovery)
	}
}

func TestAnUnknownErrorFromASupervisorStopsNothing(t *testing.T) {
	r := newRig(t, nil)
	e := r.running(1)
	r.fail <- errors.New("something new")
	r.await(func(*pb.Heartbeat) bool { return r.streams.Load() == 2 })
	if r.phase(1, "running"); e.Err() != nil {
		t.Fatal(e.Err())
	}
}

func TestShutdownReportsTheReleaseBeforeExiting(t *testing.T) {
	r := newRig(t, nil)
	e := r.running(1)
	r.stop()
	r.phase(1, "released")
	if !r.beat.Load().GetLeaving() || !errors.Is(e.Err(), errStopped) {
		t.Fatalf("the last heartbeat was %v, and the engine ended with %v", r.beat.Load(), e.Err())
	}
}

func TestAFailedEngineIsReported(t *testing.T) {
	r := newRig(t, nil)
	r.running(1).Abort(syscall.EIO)
	if report := r.phase(1, "failed"); report.GetError() != syscall.EIO.Error() {
		t.Fatal(report)
	}
	r.running(2)
}

func TestAFlowThatCannotRunHereKeepsTheOldOne(t *testing.T) {
	r := newRig(t, nil)
	r.orders <- &pb.Orders{Flow: &pb.Flow{Revision: 1}}
	e := r.running(1)
	r.orders <- &pb.Orders{Flow: &pb.Flow{Revision: 2, Source: []byte("bad")}}
	report := r.report(func(report *pb.Report) bool { return report.GetError() == "a secret is missing ?" })
	if pb.Word(report.GetPhase()) != "running" || e.duties.Load().Flow.GetRevision() != 1 {
		t.Fatal(report)
	}
	r.orders <- &pb.Orders{Flow: &pb.Flow{Revision: 3}}
	r.report(func(report *pb.Report) bool {
		return report.GetError() == "" && e.duties.Load().Flow.GetRevision() == 3
	})
}

func TestStallsAreMeasuredAndProgressEndsThem(t *testing.T) {
	steps := make(chan struct{})
	r := newRig(t, func(r *rig, _ *config.Worker) {
		r.opening = func(t standby.Takeover) {
			for range steps {
				t.Progress()
			}
		}
	})
	stalled := func(report *pb.Report) bool { return report.GetStalledMs() > 100 }
	r.order(&pb.Order{Kind: run, Epoch: 1})
	longest := r.report(stalled)
	steps <- struct{}{}
	r.report(func(report *pb.Report) bool {
		return report.GetAgeMs()-report.GetStalledMs() > longest.GetAgeMs()-longest.GetStalledMs()+100
	})
	close(steps)
	r.phase(1, "running")

	(<-r.engines).waiting.Store(true)
	r.report(func(report *pb.Report) bool { return stalled(report) && pb.Word(report.GetPhase()) == "running" })
}

func TestAHookThatFailsOrHangsRefusesTheTakeover(t *testing.T) {
	for _, c := range []struct {
		script, want string
		timeout      time.Duration
	}{
		{`echo no route for $UNDERSTUDY_NODE at $UNDERSTUDY_EPOCH; exit 3`, "the before_takeover hook failed: sh: exit status 3: no route for n at 1", time.Minute},
		{`sleep 600`, "the before_takeover hook failed: sh: still running after 50 ms", 50 * time.Millisecond},
	} {
		r := newRig(t, func(_ *rig, w *config.Worker) {
			w.Hooks.BeforeTakeover = config.Command{Command: []string{"sh", "-c", c.script}, Timeout: units.Duration(c.timeout)}
		})
		r.order(&pb.Order{Kind: run, Epoch: 1})
		if got := r.phase(1, "refused").GetError(); got != c.want || len(r.engines) > 0 {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestASlowReleaseHookEndsBeforeTheNextEpochBegins(t *testing.T) {
	released := filepath.Join(t.TempDir(), "released")
	r := newRig(t, func(_ *rig, w *config.Worker) {
		w.Hooks.AfterRelease = config.Command{Command: []string{"sh", "-c", `[ -e "$0" ] || sleep 2.5; touch "$0"`, released}, Timeout: units.Duration(time.Minute)}
	})
	r.running(1).Abort(syscall.EIO)
	r.phase(1, "failed")
	r.running(2)
	_, err := os.Stat(released)
	r.must(err)
}

func TestAMissingStorageDirectoryIsNotCreated(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "unmounted")
	r := newRig(t, func(_ *rig, w *config.Worker) { w.Storage[0].Path = missing })
	r.await(func(b *pb.Heartbeat) bool { return strings.Contains(b.GetStorage()[0].GetError(), missing) })
	r.must(os.Mkdir(missing, 0o700))
	r.await(func(b *pb.Heartbeat) bool { return b.GetStorage()[0].GetError() == "" })
}
