//go:build linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/understudy/understudy/internal/testbed"
	"github.com/understudy/understudy/internal/wake"
	pb "github.com/understudy/understudy/proto"
)

// campaign is a rig under load.
type campaign struct {
	*rig
	load   *load
	watch  *watch
	report *Report
}

// run is the life of a sandbox.
func run(ctx context.Context, o Options) *Report {
	c := &campaign{rig: &rig{Options: o}, report: &Report{Options: o}}
	err := c.start(ctx)
	if err == nil {
		err = errors.Join(c.fight(ctx), c.Crashes())
	}
	if err := errors.Join(err, c.keep(err != nil && ctx.Err() == nil)); err != nil {
		c.report.Failure = err.Error()
	}
	return c.report
}

func (c *campaign) fight(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if c.Soak > 0 {
		if err := c.fillRaftLog(ctx); err != nil {
			return err
		}
	}
	status, err := c.Settled(ctx)
	if err != nil {
		return err
	}
	c.report.Began = time.Now()
	c.watch, c.load = startWatch(ctx, c.Client, fail), c.startLoad(ctx, status, fail)

	var observers sync.WaitGroup
	observing, stopObserving := context.WithCancel(ctx)
	observers.Go(func() { c.measureThroughput(observing) })
	if c.Soak > 0 {
		c.report.Resources = resources()
		observers.Go(func() { c.sampleResources(observing) })
	}
	err = c.play(ctx, status)
	stopObserving()
	observers.Wait()
	c.report.Seconds, c.report.Tally = c.report.now(), c.load.Tally()
	c.report.Failovers, c.report.Switchovers = c.watch.count(pb.TakeoverKind_TAKEOVER_KIND_FAILOVER), c.watch.count(pb.TakeoverKind_TAKEOVER_KIND_SWITCHOVER)
	if err != nil {
		return errors.Join(err, c.alive(), c.describe())
	}
	if err := c.audit(ctx); err != nil {
		return errors.Join(err, c.describe())
	}
	return errors.Join(c.verify(ctx), c.report.judgeResources())
}

// play deals from a shuffled deck, so that every fault has its turn before any comes round again.
func (c *campaign) play(ctx context.Context, status *pb.Status) (err error) {
	// Each round has a stream of its own, so that what one draws does not shift the next.
	stream := func(n int) *rand.Rand {
		return rand.New(rand.NewPCG(c.Seed, uint64(crc32.ChecksumIEEE([]byte(c.Name())))<<32|uint64(n)))
	}
	// A pause is measured from an acknowledgement, so the first fault waits for one.
	start := &round{campaign: c, ctx: ctx}
	if start.flows(c.nodes...); start.err != nil {
		return start.err
	}
	deck, dealer := c.deck(), stream(0)
	for n := 0; !c.over(n); n++ {
		if n%len(deck) == 0 {
			dealer.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		r := &round{campaign: c, ctx: ctx, random: stream(n + 1), status: status}
		r.node = status.Node(r.pick(1, c.nodes)[0])
		if status, err = r.play(deck[n%len(deck)]); err != nil {
			return fmt.Errorf("round %d, %s on %s of %s: %w", n+1, deck[n%len(deck)].name, r.node.GetWorker(), r.node.GetName(), err)
		}
	}
	return nil
}

func (c *campaign) over(rounds int) bool {
	switch {
	case c.Soak > 0:
		return time.Since(c.report.Began) >= c.Soak
	case c.Rounds > 0:
		return rounds >= c.Rounds
	}
	return c.watch.count(pb.TakeoverKind_TAKEOVER_KIND_FAILOVER) >= c.Failovers
}

// play strikes, heals, and demands that the cluster recovers with no help. It returns the status then.
func (r *round) play(f fault) (status *pb.Status, err error) {
	entry := Round{Fault: f.name, Node: r.node.GetName(), Worker: r.node.GetWorker()}
	if r.Soak == 0 && !r.nfs() {
		entry.Nuisance = r.nuisance()
	}
	r.hold(50*ms, 300*ms)
	entry.Struck = r.report.now()
	f.strike(r)
	if r.err != nil {
		r.err = errors.Join(r.err, r.describe())
	}
	entry.Healed = r.report.now()
	r.heal()
	r.flows(r.nodes...)
	r.do(func() (err error) { status, err = r.Settled(r.ctx); return err })
	entry.Settled, entry.Pause = r.report.now(), r.load.takePause().Seconds()
	r.report.Rounds = append(r.report.Rounds, entry)
	fmt.Printf("%-22s %6.1f s  round %-4d %-24s %-18s pause %5.2f s  %d failovers\n",
		r.Name(), entry.Struck, len(r.report.Rounds), f.name, entry.Nuisance, entry.Pause, r.watch.count(pb.TakeoverKind_TAKEOVER_KIND_FAILOVER))
	if r.Soak > 0 {
		// A supervisor opens more connections once it has led, so all lead early and often. One that leads already may refuse.
		_, _ = r.Client.TransferLeadership(r.ctx, &pb.TransferLeadershipRequest{To: supervisors[len(r.report.Rounds)%len(supervisors)]})
		r.hold(r.Soak/soakRounds, r.Soak/soakRounds+time.Second)
		r.do(func() (err error) { status, err = r.Settled(r.ctx); return err })
	}
	return status, r.err
}

// audit fails unless every record came out once and whole.
func (c *campaign) audit(ctx context.Context) error {
	if err := c.load.stop(); err != nil {
		return err
	}
	// The last files may not have been listed yet, which no queue shows. If they never are, the ledger says so.
	listing, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	_ = testbed.Until(listing, func() bool {
		size := 0
		err := c.ReadOutput(func(_ string, data []byte) { size += len(data) })
		return err == nil && size >= c.load.Tally().Sent*recordSize || !wake.Wait(listing, nil, time.Second)
	})
	err := c.Audit(ctx, c.load.Ledger)
	c.report.Tally = c.load.Tally()
	c.report.Audited = c.report.Tally.Delivered > 0
	return err
}

func (c *campaign) alive() (err error) {
	for _, name := range c.everyone() {
		if c.Pid(name) == 0 {
			err = errors.Join(err, fmt.Errorf("%s is not running", name))
		}
	}
	return err
}

// describe saves the status for whoever looks into a failure.
func (c *campaign) describe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	status, err := c.Client.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return err
	}
	stats, _ := c.Stats(ctx) // A node that is down has none.
	return c.report.save(fmt.Sprintf("status-at-%.0f.txt", c.report.now()), []byte(prototext.Format(status)+prototext.Format(stats)))
}

// measureThroughput notes the acknowledgements in each second.
func (c *campaign) measureThroughput(ctx context.Context) {
	for before, then := 0, 0.0; wake.Wait(ctx, nil, time.Second); {
		count, now := c.load.Tally().Acknowledged, c.report.now()
		c.report.Throughput = append(c.report.Throughput, Point{now, float64(count-before) / (now - then)})
		before, then = count, now
	}
}
