package failover

import (
	"encoding/hex"
	"os"
	"testing"

	"github.com/understudy/understudy/internal/credentials"
	"github.com/understudy/understudy/internal/deploy"
	"github.com/understudy/understudy/node/processor/catalog"
	pb "github.com/understudy/understudy/proto"
)

// The key is 32 zeros. Nothing that was made with it is ever recorded again.
const version1Key = "testdata/version1/key"

func TestVersion1SealedFlowOpens(t *testing.T) {
	sealed, err := os.ReadFile("testdata/version1/flow.sealed")
	if err != nil {
		t.Fatal(err)
	}
	vault := deploy.Vault{KeyFile: version1Key, Catalog: catalog.Catalog()}
	definition, err := vault.Open(&pb.Flow{File: "flow.yaml", Source: sealed})
	if err != nil {
		t.Fatal(err)
	}
	source, err := definition.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	_, graph, err := vault.Seal(&pb.Flow{File: "flow.yaml", Source: source})
	if err != nil {
		t.Fatal(err)
	}
	// A stored queue is found by its connection's id.
	if len(graph.Connections) != 1 || graph.Connections[0].ID != "receive:success>store" || *definition.Parameters[0].Value != "a secret" {
		t.Fatalf("%+v in\n%s", graph.Connections, source)
	}
}

// Copies and volumes store these proofs, and supervisors that have lost their state believe nothing else.
func TestVersion1ProofsHold(t *testing.T) {
	keys, err := credentials.LoadKeyring(version1Key)
	if err != nil {
		t.Fatal(err)
	}
	set := &pb.CopySet{Volume: "v", Version: 7, MinCopies: 2, Copies: []*pb.Copy{{Disk: "w1/a", Worker: "w1", InSync: true}}}
	for proof, claim := range map[string][]byte{
		"0e658aa3aa7063446d251fa3ae1394d926676b44f9080a358c20bca46909e4d6": grantClaim("w1", "n1", 3),
		"040f7c56302b963dd021f04c94a6bc9defe690c80f05556aa6b56cf5ab731df0": flowClaim(&pb.Flow{Revision: 2, Source: []byte("source")}),
		"a15c9e584c4fb7df026246b1b07c5601f6b55936735f4b923724e0d3f81d3c3a": copiesClaim("n1", 3, set),
	} {
		if stored, _ := hex.DecodeString(proof); !keys.Proves(stored, claim) {
			t.Errorf("%q is no longer proved", claim)
		}
	}
}
