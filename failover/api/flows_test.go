package api

import (
	"path/filepath"
	"testing"

	"github.com/understudy/understudy/internal/credentials"
	"github.com/understudy/understudy/internal/deploy"
	"github.com/understudy/understudy/node/flow"
	"github.com/understudy/understudy/node/processor"
	pb "github.com/understudy/understudy/proto"
)

type noNodes struct{ Supervisor }

func (noNodes) Status() *pb.Status { return &pb.Status{} }

// A check builds every processor, which is slow in a large flow.
func TestARevisionIsCheckedOnce(t *testing.T) {
	var built int
	vault := deploy.Vault{KeyFile: filepath.Join(t.TempDir(), "key"), Catalog: &processor.Catalog{Processors: []*processor.Descriptor{{
		Type: "Counted", Input: processor.InputForbidden,
		New: func(*processor.Config) (processor.Processor, error) { built++; return nil, nil },
	}}}}
	if err := credentials.WriteKeyring(vault.KeyFile); err != nil {
		t.Fatal(err)
	}
	next, err := flow.Parse("flow.yaml", []byte("processors: [{name: a, type: Counted}]"))
	if err != nil {
		t.Fatal(err)
	}
	v := &revision{next: next, request: &pb.DeployRequest{DryRun: true}}
	if err := New(noNodes{}, "supervisor-1", vault, nil).commitRevision(t.Context(), v); err != nil || built != 1 {
		t.Fatalf("the processor was built %d times: %v", built, err)
	}
}
