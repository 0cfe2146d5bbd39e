package deploy

import (
	"fmt"

	"github.com/understudy/understudy/internal/credentials"
	"github.com/understudy/understudy/node/flow"
	"github.com/understudy/understudy/node/processor"
	pb "github.com/understudy/understudy/proto"
)

// Vault turns flows into the form that Raft, snapshots and orders hold, and back. The whole source
// is sealed, so a secret is safe wherever its author put it.
type Vault struct {
	// KeyFile is read on each use, so that keys can change without a restart.
	KeyFile string
	Catalog *processor.Catalog
}

// Seal checks the very text that workers will read, and returns it for storing. The graph is only for looking at.
func (v Vault) Seal(plain *pb.Flow) (*pb.Flow, *flow.Graph, error) {
	definition, err := flow.Parse(plain.GetFile(), plain.GetSource())
	if err != nil {
		return nil, nil, err
	}
	graph, err := flow.Check(definition, v.Catalog)
	if err != nil {
		return nil, nil, err
	}
	keys, err := credentials.LoadKeyring(v.KeyFile)
	if err != nil {
		return nil, nil, err
	}
	return &pb.Flow{Revision: plain.GetRevision(), File: plain.GetFile(), Source: keys.Seal(plain.GetSource())}, graph, nil
}

// Open returns a stored flow's definition, with its secrets.
func (v Vault) Open(stored *pb.Flow) (*flow.Definition, error) {
	keys, err := credentials.LoadKeyring(v.KeyFile)
	if err != nil {
		return nil, err
	}
	source, err := keys.Open(stored.GetSource())
	if err != nil {
		return nil, fmt.Errorf("the flow is encrypted, and %w", err)
	}
	return flow.Parse(stored.GetFile(), source)
}

// Show returns a stored flow as a reply may hold it: readable, and without its secrets.
func (v Vault) Show(stored *pb.Flow) (*pb.Flow, error) {
	definition, err := v.Open(stored)
	if err != nil {
		return nil, err
	}
	definition.Redact(v.Catalog)
	source, err := definition.Marshal()
	return &pb.Flow{Revision: stored.GetRevision(), File: stored.GetFile(), Source: source}, err
}
