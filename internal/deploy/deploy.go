// Package deploy turns a user's flow file into the form that a cluster stores.
package deploy

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/understudy/understudy/internal/cli"
	"github.com/understudy/understudy/node/flow"
	"github.com/understudy/understudy/node/flow/nifi"
	"github.com/understudy/understudy/node/processor"
	pb "github.com/understudy/understudy/proto"
)

// Load reads and checks a flow in any supported format. Errors point into the user's own file,
// and notes is told where the translation of a NiFi flow behaves differently.
// The graph is only for looking at: it lacks the secrets, which workers read for themselves.
func Load(path string, parameters map[string]string, catalog *processor.Catalog, notes io.Writer) (*pb.Flow, *flow.Graph, error) {
	definition, err := nifi.Load(path, parameters, catalog)
	if err != nil {
		return nil, nil, err
	}
	for _, note := range definition.Notes {
		fmt.Fprintln(notes, "note:", cli.Plain(note))
	}
	graph, err := flow.Check(definition, catalog)
	if err != nil {
		return nil, nil, err
	}
	source, err := definition.Marshal()
	return &pb.Flow{File: filepath.Base(path), Source: source}, graph, err
}
