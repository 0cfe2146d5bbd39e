package route

import (
	"errors"
	"flag"
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/understudy/understudy/proto"
)

var record = flag.String("record", "", "write saved routes of today's format to this new `file`")

// Stored routes are never written again: a later format gets a directory of its own.
const version1 = "testdata/version1/routes"

func TestVersion1RoutesAreRecalled(t *testing.T) {
	listener := &pb.Listener{Port: 8080, Address: "127.0.0.1:9080", PrimaryOnly: true, Guard: "guard"}
	want := &Route{Worker: "w", Address: "127.0.0.1:7001", Listeners: map[uint32]*pb.Listener{8080: listener}}
	slots := &pb.SlotTable{
		Count: 4096, Ranges: []*pb.SlotRange{{Last: 99, Node: "n"}, {First: 100, Last: 4095, Node: "gone"}},
		Heirs: map[string]string{"gone": "n"}, Removed: []string{"gone"},
	}
	if *record != "" {
		data, err := (&View{Routes: map[string]*Route{"n": want}, Slots: slots}).encode()
		if err := errors.Join(err, os.WriteFile(*record, data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	table := NewTable()
	if err := table.Recall(version1); err != nil {
		t.Fatal(err)
	}
	view := table.View()
	got := view.Routes["n"]
	if got == nil || !got.Running || got.Worker != want.Worker || got.Address != want.Address ||
		!proto.Equal(got.Listeners[8080], listener) || !proto.Equal(view.Slots, slots) {
		t.Fatalf("it recalls %+v, and the slots %v", got, view.Slots)
	}
}
