package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/understudy/understudy/internal/wake"
	pb "github.com/understudy/understudy/proto"
)

// stranded returns the removed connections that hold FlowFiles, and the nodes that did not say.
func (s *Server) stranded(ctx context.Context, v *revision) ([]*pb.ConnectionStats, []*pb.Gap, error) {
	stats, err := s.Nodes.GetFlowStats(ctx, &pb.GetFlowStatsRequest{})
	return slices.DeleteFunc(stats.GetConnections(), func(c *pb.ConnectionStats) bool {
		return holds(c) == 0 || !slices.Contains(v.removed, c.GetId())
	}), stats.GetGaps(), err
}

func holds(c *pb.ConnectionStats) uint64 { return c.GetQueued() + c.GetHeld() + c.GetUnreadable() }

// guardKeys refuses to move a running listener to or from the primary. A key would then go to a node that has not seen it.
func (s *Server) guardKeys(v *revision) error {
	nodes := s.cluster.Status().GetNodes()
	if len(nodes) < 2 {
		return nil
	}
	for _, n := range nodes {
		for _, l := range n.GetListeners() {
			if p := v.graph.Listener(int(l.GetPort())); p != nil && p.PrimaryOnly != l.GetPrimaryOnly() {
				return fmt.Errorf("the flow changes run_on of %s, whose ingest keys stay on their nodes, so a repeated request would be taken twice. "+
					"Stop that listener and wait out the key window first", p.Name)
			}
		}
	}
	return nil
}

func (s *Server) guardQueues(ctx context.Context, v *revision) error {
	if len(v.removed) == 0 {
		return nil
	}
	full, gaps, err := s.stranded(ctx, v)
	if err != nil {
		return err
	}
	var reasons []string
	for _, c := range full {
		reasons = append(reasons, fmt.Sprintf("the flow removes the connection %s, which holds %d FlowFiles", c.GetId(), holds(c)))
		if v.request.GetDryRun() && v.request.GetDrop() {
			v.reply.Dropped += holds(c)
		}
	}
	if len(gaps) > 0 && !v.trusting {
		reasons = append(reasons, fmt.Sprintf("the flow removes a connection, and %s cannot say what that holds: %s", gaps[0].GetNode(), gaps[0].GetReason()))
	}
	switch {
	case len(reasons) == 0 || v.request.GetDrop():
	case v.request.GetDryRun():
		v.reply.Problems = reasons
	default:
		return errors.New(strings.Join(reasons, "; ") + ". Stop what feeds it and let it drain, keep its id, or pass --drop")
	}
	return nil
}

// clearAway drops what the removed connections hold, if that was asked for, and reports what is left.
// It takes several passes, because parcels that were on their way still arrive.
func (s *Server) clearAway(ctx context.Context, v *revision) {
	const passes = 40
	full, gaps, err := s.stranded(ctx, v)
	for pass := 0; v.request.GetDrop() && len(full) > 0 && err == nil && pass < passes; pass++ {
		for _, c := range full {
			for _, held := range []bool{false, true} {
				dropped, _ := s.Nodes.Dispose(ctx, &pb.DisposeRequest{ // The next count shows a failure.
					Queue: c.GetId(), Disposal: pb.Disposal_DISPOSAL_DROP, All: true, Held: held,
					Reason: fmt.Sprintf("its connection left the flow in revision %d", v.reply.GetRevision()),
				})
				v.reply.Dropped += dropped.GetCount()
			}
		}
		wake.Wait(ctx, nil, retryPause)
		full, gaps, err = s.stranded(ctx, v)
	}
	for _, c := range full {
		v.reply.Problems = append(v.reply.Problems, fmt.Sprintf("%d FlowFiles are kept in the removed connection %s: roll back to process them, or empty that queue", holds(c), c.GetId()))
	}
	for _, gap := range gaps {
		v.reply.Problems = append(v.reply.Problems, fmt.Sprintf("%s keeps whatever it holds in the removed connections: %s", gap.GetNode(), gap.GetReason()))
	}
	if err != nil {
		v.reply.Problems = append(v.reply.Problems, "the removed connections could not be checked: "+status.Convert(err).Message())
	}
}
