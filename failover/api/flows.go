package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/understudy/understudy/failover/state"
	"github.com/understudy/understudy/internal/access"
	"github.com/understudy/understudy/internal/audit"
	"github.com/understudy/understudy/node/flow"
	pb "github.com/understudy/understudy/proto"
)

const maxCallID = 128

// revision is a flow on its way to being the next.
type revision struct {
	base    *pb.Flow // The present one, as stored. Nil if there is none.
	next    *flow.Definition
	note    string
	callID  string
	request *pb.DeployRequest
	// trusting passes over nodes that are down. What they hold is kept, in orphaned queues.
	trusting bool

	graph   *flow.Graph // Of next.
	removed []string    // Ids of connections.
	reply   pb.Deployment
}

// Deploy implements pb.ClusterServer.
func (s *Server) Deploy(ctx context.Context, r *pb.DeployRequest) (*pb.Deployment, error) {
	current := s.cluster.Raft().State()
	v := &revision{base: current.Flow, request: r, callID: r.GetCallId()}
	var err error
	switch {
	case (r.GetFlow() == nil) == (r.GetRevision() == 0):
		return nil, status.Error(codes.InvalidArgument, "give either a flow or a revision")
	case r.GetFlow() != nil:
		if v.next, err = flow.Parse(r.GetFlow().GetFile(), r.GetFlow().GetSource()); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
	default:
		old, err := current.Revision(r.GetRevision())
		if err == nil {
			v.next, err = s.flows.Open(old)
		}
		if v.note = fmt.Sprint("back to revision ", r.GetRevision()); err != nil {
			return nil, err
		}
	}
	return s.deploy(ctx, v)
}

// ApplyFlow implements pb.SupervisorServer.
func (s *Server) ApplyFlow(ctx context.Context, plain *pb.Flow) (*pb.Flow, error) {
	next, err := flow.Parse(plain.GetFile(), plain.GetSource())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if err := s.commitRevision(ctx, &revision{base: s.cluster.Raft().State().Flow, next: next, trusting: true}); err != nil {
		return nil, err
	}
	return s.flows.Show(s.cluster.Raft().State().Flow)
}

// SetRunning implements pb.ClusterServer.
func (s *Server) SetRunning(ctx context.Context, r *pb.SetRunningRequest) (*pb.Deployment, error) {
	base, err := s.cluster.Raft().State().Revision(0)
	if err != nil {
		return nil, errNoFlow
	}
	next, err := s.flows.Open(base)
	if err == nil {
		err = next.SetRunning(r.GetName(), r.GetRunning())
	}
	if err != nil {
		return nil, err
	}
	verb := "stop "
	if r.GetRunning() {
		verb = "start "
	}
	return s.deploy(ctx, &revision{base: base, next: next, callID: r.GetCallId(), note: verb + cmp.Or(r.GetName(), "the flow")})
}

var errNoFlow = status.Error(codes.NotFound, "no flow has been applied")

func (s *Server) deploy(ctx context.Context, v *revision) (*pb.Deployment, error) {
	if err := s.commitRevision(ctx, v); err != nil || v.request.GetDryRun() {
		return &v.reply, err
	}
	if refused := s.awaitRollout(ctx, v); refused && v.base != nil && v.base.GetRevision() < v.reply.GetRevision() {
		return nil, s.takeBack(ctx, v)
	}
	if len(v.removed) > 0 && len(v.reply.GetProblems()) == 0 {
		s.clearAway(ctx, v)
	}
	return &v.reply, nil
}

func (s *Server) commitRevision(ctx context.Context, v *revision) error {
	source, err := v.next.Marshal()
	var sealed *pb.Flow
	if err == nil {
		sealed, v.graph, err = s.flows.Seal(&pb.Flow{File: v.next.File, Source: source})
	}
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if len(v.callID) > maxCallID {
		return status.Errorf(codes.InvalidArgument, "a call's id has at most %d bytes", maxCallID)
	}
	if v.reply.Revision = v.base.GetRevision(); v.callID != "" && v.callID == v.base.GetCallId() {
		// The leader that committed it did not live to answer, or to do what follows.
		audit.Settle(ctx)
		v.base = nil
		if earlier := s.cluster.Raft().State().Revisions; len(earlier) > 0 {
			v.base = earlier[0]
		}
		s.compare(v)
		return nil
	}
	s.compare(v)
	if err := errors.Join(s.guardKeys(v), s.guardQueues(ctx, v)); err != nil {
		return err
	}
	if v.request.GetDryRun() || slices.Equal(sealed.GetSource(), v.base.GetSource()) {
		audit.Settle(ctx)
		return nil
	}
	for _, c := range v.reply.GetChanges() {
		audit.Detail(ctx, &pb.AuditAction{
			Operation: "flow-" + c.GetEdit(), Component: c.GetName(), ComponentType: c.GetKind(), Setting: c.GetSetting(), From: c.GetFrom(), To: c.GetTo(),
		})
	}
	sealed.CallId, sealed.User, sealed.Note = v.callID, access.CallerOf(ctx).Name, cmp.Or(v.note, summarize(v.reply.GetChanges()))
	if _, err := s.do(ctx, state.ApplyFlow{Flow: sealed, Base: new(v.base.GetRevision())}); err != nil {
		return err
	}
	v.reply.Revision++
	return nil
}

// compare finds the changes, and the connections that go. A flow that can no longer be read can still be replaced.
func (s *Server) compare(v *revision) {
	old, err := s.flows.Open(v.base)
	if v.base == nil || err != nil {
		old = &flow.Definition{}
	}
	for _, d := range flow.Diff(old, v.next, s.flows.Catalog) {
		v.reply.Changes = append(v.reply.Changes, &pb.FlowChange{Edit: string(d.Edit), Kind: d.Kind, Name: d.Name, Setting: d.Setting, From: d.From, To: d.To})
	}
	kept := map[string]bool{}
	for _, c := range v.graph.Connections {
		kept[c.ID] = true
	}
	if graph, err := flow.Check(old, s.flows.Catalog); err == nil {
		for _, c := range graph.Connections {
			if !kept[c.ID] {
				v.removed = append(v.removed, c.ID)
			}
		}
	}
}

func summarize(changes []*pb.FlowChange) string {
	const shown = 3
	var parts []string
	for _, c := range changes {
		parts = append(parts, strings.TrimSpace(c.GetEdit()+" "+c.GetKind()+" "+c.GetName()))
	}
	if parts = slices.Compact(parts); len(parts) > shown {
		parts = append(parts[:shown], fmt.Sprintf("and %d more", len(parts)-shown))
	}
	return strings.Join(parts, ", ")
}

// ListRevisions implements pb.ClusterServer.
func (s *Server) ListRevisions(context.Context, *pb.ListRevisionsRequest) (*pb.ListRevisionsResponse, error) {
	current, reply := s.cluster.Raft().State(), &pb.ListRevisionsResponse{}
	for _, stored := range append([]*pb.Flow{current.Flow}, current.Revisions...) {
		if stored != nil {
			listed := proto.CloneOf(stored)
			listed.Source, reply.Revisions = nil, append(reply.Revisions, listed)
		}
	}
	return reply, nil
}

// GetRevision implements pb.ClusterServer.
func (s *Server) GetRevision(ctx context.Context, r *pb.GetRevisionRequest) (stored *pb.Flow, err error) {
	switch current := s.cluster.Raft().State(); {
	case r.GetArchivedBy() != "":
		stored, err = ask(ctx, s.Nodes, pb.NodesClient.GetArchivedFlow, &pb.GetArchivedFlowRequest{Node: r.GetArchivedBy()})
	case current.Flow == nil:
		err = errNoFlow
	default:
		stored, err = current.Revision(r.GetRevision())
	}
	if err != nil {
		return nil, err
	}
	return s.flows.Show(stored)
}

// RunOnce implements pb.NodesServer.
func (s *Nodes) RunOnce(ctx context.Context, q *pb.RunOnceRequest) (*pb.RunOnceResponse, error) {
	reply := &pb.RunOnceResponse{}
	return reply, gather(ctx, s, pb.NodesClient.RunOnce, q, reply)
}

// GetHoldings implements pb.NodesServer.
func (s *Nodes) GetHoldings(ctx context.Context, q *pb.GetHoldingsRequest) (*pb.Holdings, error) {
	return ask(ctx, s, pb.NodesClient.GetHoldings, q)
}
