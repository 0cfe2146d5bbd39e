package sim_test

import (
	"slices"
	"testing"

	"github.com/understudy/understudy/internal/sim"
)

func pass(t *testing.T, c sim.Campaign) sim.Outcome {
	t.Helper()
	c.MaxFailures = 1
	outcome := c.Run(t.Context())
	for _, h := range outcome.Failures {
		t.Fatalf("seed %d: %v\n%s", h.Seed, h.Failure, sim.Story(h.Seed, c.Thorough))
	}
	return outcome
}

// A campaign that came to no fault would pass too, so the slice must also meet each of them.
func TestASliceOfTheCampaign(t *testing.T) {
	t.Parallel()
	unmet := append(sim.FaultCounts(),
		"faults: failed sync", "faults: failed write", "faults: disk rolled back", "faults: damaged tail",
		"takeovers", "audits", "records acknowledged", "repeats recognised by their key", "epochs that found themselves fenced",
		"NFS: writes that landed after a takeover", "NFS: deletes that landed after a takeover",
		"NFS: calls of dead processes that landed late", "NFS: errors that hid a success",
	)
	const batch, least, most = 100, 300, 1500
	for first := uint64(0); first < least || len(unmet) > 0; first += batch {
		if first == most {
			t.Fatalf("no history came to %q", unmet)
		}
		counts := pass(t, sim.Campaign{First: first, Seeds: batch}).Counts
		unmet = slices.DeleteFunc(unmet, func(what string) bool { return counts[what] > 0 })
	}
}

func TestWithAnAuditAtEveryStep(t *testing.T) {
	t.Parallel()
	pass(t, sim.Campaign{First: 1, Seeds: 2, Thorough: true})
}

// The traces hold every file operation and its time.
func TestOneSeedGivesOneHistory(t *testing.T) {
	t.Parallel()
	var previous []sim.Line
	for seed := range uint64(15) {
		first := sim.Run(seed, sim.Options{Trace: true}).Trace
		again := sim.Run(seed, sim.Options{Trace: true, Thorough: seed == 0}).Trace
		for i := range min(len(first), len(again)) {
			if first[i] != again[i] {
				t.Fatalf("seed %d, line %d:\n%s\n%s", seed, i, first[i], again[i])
			}
		}
		if len(first) != len(again) || slices.Equal(first, previous) {
			t.Fatalf("seed %d: the history does not follow from the seed", seed)
		}
		previous = first
	}
}

func BenchmarkHistory(b *testing.B) {
	for seed := uint64(0); b.Loop(); seed++ {
		if err := sim.Run(seed, sim.Options{}).Failure; err != nil {
			b.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// These found faults that are too rare for a mutant. Each shows its fault only while the product's file operations stay as they
// are, so each fault also has a test in its own package.
func TestKeptSeeds(t *testing.T) {
	t.Parallel()
	for seed, fault := range map[uint64]string{
		1572:  "an owner whose mirror had failed ran on",
		9071:  "a grant that never opened the volume was taken to prove that it exists",
		20298: "the same, with no directory formatted",
		13116: "one outage of a copy doubled its rest at each new link",
		39862: "a worker ignored orders whose version was below a forgotten one",
		51931: "restored supervisors found a new node's copies, and still held it for lost",
		81902: "the same, at its third seed",
		53618: "a seed could not open part of an earlier seed's files",
	} {
		if err := sim.Run(seed, sim.Options{}).Failure; err != nil {
			t.Errorf("seed %d (%s): %v", seed, fault, err)
		}
	}
}
