package failover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/understudy/understudy/failover/launch"
	"github.com/understudy/understudy/failover/plan"
	"github.com/understudy/understudy/failover/state"
	"github.com/understudy/understudy/internal/wake"
	pb "github.com/understudy/understudy/proto"
)

const (
	// planInterval serves only what depends on time passing, such as a brake lifting.
	planInterval   = 200 * time.Millisecond
	inspectTimeout = 5 * time.Second
	inspectPause   = 500 * time.Millisecond
)

// reconcile plans after each piece of news, while this supervisor leads. Whatever arrives during
// one commit goes into the next as a single entry, so a hundred deaths cost a few syncs.
func (s *Supervisor) reconcile(ctx context.Context) error {
	for {
		changed := s.news.Next()
		if s.member.Leading() {
			commands, err := s.decide(ctx)
			if err != nil {
				return err
			}
			s.commit(ctx, commands)
		}
		if !wake.Wait(ctx, changed, planInterval) {
			return nil
		}
	}
}

func (s *Supervisor) decide(ctx context.Context) ([]state.Command, error) {
	view := s.View()
	if !view.State.Formed() {
		return s.form()
	}
	result := plan.Plan(view)
	for _, inspection := range result.Inspections {
		s.ask(ctx, inspection)
	}
	if result.LacksWorkers() && len(result.Commands) == 0 {
		s.yield(ctx)
	}
	for _, worker := range result.Fences {
		s.fence(ctx, worker)
	}
	return append(result.Commands, s.addressChanges(view.State)...), nil
}

// yield hands the lead to a supervisor that hears more workers. A leader grants only to those that
// it hears itself, so one that is cut off from the standbys would leave a node down for good.
func (s *Supervisor) yield(ctx context.Context) {
	members := s.member.Members()
	s.mu.Lock()
	to := s.detector.BetterPlaced(members, s.now())
	s.mu.Unlock()
	if to != "" {
		err := s.member.Transfer(ctx, to)
		s.options.Log.Warn("handing the lead to a supervisor that hears more workers", "to", to, "error", err)
	}
}

func (s *Supervisor) form() ([]state.Command, error) {
	c := s.options.Config
	form := state.Form{Cluster: c.Cluster, Settings: c.Bootstrap.Settings}
	for _, n := range c.Bootstrap.Nodes {
		form.Nodes = append(form.Nodes, n.Spec())
	}
	if s.options.Flow != nil {
		plain, err := s.options.Flow()
		if err == nil {
			form.Flow, _, err = s.flows.Seal(plain)
		}
		if err != nil {
			return nil, fmt.Errorf("bootstrap flow: %w", err)
		}
	}
	return []state.Command{form}, nil
}

// addressChanges keeps the supervisors' addresses in the state, from where workers learn them.
func (s *Supervisor) addressChanges(current *state.State) []state.Command {
	var commands []state.Command
	others := maps.Clone(current.Addresses)
	for _, m := range s.Members() {
		delete(others, m.GetName())
		if m.GetReachable() && m.GetAddress() != current.Addresses[m.GetName()] {
			commands = append(commands, state.SetAddress{Supervisor: m.GetName(), Address: m.GetAddress()})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		commands = append(commands, state.SetAddress{Supervisor: name})
	}
	return commands
}

// commit proposes commands, and launches the standbys that they record. A failure needs no
// handling: the next plan, here or on the next leader, starts from whatever was committed.
func (s *Supervisor) commit(ctx context.Context, commands []state.Command) {
	if len(commands) == 0 {
		return
	}
	refusals, err := s.Propose(ctx, commands...)
	if err != nil {
		return
	}
	for i, c := range commands {
		if l, ok := c.(state.Launch); ok && refusals[i] == nil {
			s.tasks.Go(func() { s.launch(ctx, l.Worker) })
		}
	}
}

// launch leaves a failed launch pending, so that the next attempt waits for its timeout.
func (s *Supervisor) launch(ctx context.Context, worker string) {
	c := s.options.Config
	if err := launch.Standby(ctx, c.Launch, c.Cluster, worker); err != nil {
		s.commit(ctx, []state.Command{state.Note{Type: "launch-failed", Worker: worker, Message: fmt.Sprintf("could not launch %s: %v", worker, err)}})
	}
}

// ask carries out an inspection in the background, one at a time for each node.
func (s *Supervisor) ask(ctx context.Context, i plan.Inspection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node := i.Node.GetName()
	if s.asking[node] {
		return
	}
	s.asking[node] = true
	s.tasks.Go(func() {
		if answer, err := s.Inspect(ctx, i.Worker, i.Node); err == nil {
			s.commit(ctx, i.Learn(s.member.State(), answer))
		}
		wake.Wait(ctx, nil, inspectPause)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.asking, node)
	})
}

// Inspect has a worker look at a node's volume and at what its flow needs.
func (s *Supervisor) Inspect(ctx context.Context, worker *pb.Hello, node *pb.NodeSpec) (*pb.Inspection, error) {
	conn, err := s.workers.Get(worker.GetName(), worker.GetAddress())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	answer, err := pb.NewInspectorClient(conn).Inspect(ctx, &pb.InspectRequest{Node: node})
	s.proofs.screenFlow(answer)
	return answer, err
}
