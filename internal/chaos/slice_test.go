//go:build root && linux

package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/understudy/understudy/internal/testbed"
)

func TestMain(m *testing.M) {
	Sandbox()
	m.Run()
}

// The four configurations run side by side. The two of a kind of volume share its faults, and strike each once. It needs ZooKeeper too.
func TestASliceOfTheCampaign(t *testing.T) {
	bin, err := testbed.Build(t.Context(), t.TempDir())
	must(t, err)
	var running sync.WaitGroup
	for _, volume := range []string{Shared, Replicated} {
		for half, coordinator := range []string{Supervisors, ZooKeeper} {
			o := Options{Volume: volume, Coordinator: coordinator, Seed: 1, Rate: 40, Bin: bin, Out: t.TempDir()}
			for i, f := range (Options{Volume: volume, Faults: FaultNames()}).deck() {
				if i%2 == half {
					o.Faults, o.Rounds = append(o.Faults, f.name), o.Rounds+1
				}
			}
			running.Go(func() {
				report, err := Run(t.Context(), o, t.Output())
				if err != nil {
					t.Error(err)
				} else if report.Failure != "" || !report.Audited || len(report.faults()) != len(o.Faults) {
					explain(t, report)
				}
			})
		}
	}
	running.Wait()
}

// Memory has not levelled within a minute, so this soak need not be flat. All else must hold, and every resource be measured.
func TestAShortSoak(t *testing.T) {
	out := t.TempDir()
	output, ended := exec.CommandContext(t.Context(), "../../scripts/chaos",
		"--soak", shortestSoak.String(), "--volume", Replicated, "--coordinator", Supervisors, "--seed", "1", "--rate", "40", "--out", out).CombinedOutput()
	t.Logf("%s", output)
	report := new(Report)
	data, err := os.ReadFile(filepath.Join(out, "1", Replicated+"-"+Supervisors, reportFile))
	must(t, err)
	must(t, json.Unmarshal(data, report))
	passed := report.Failure == ""
	if passed != (ended == nil) || !report.Audited || !passed && report.Failure != fmt.Sprint(report.judgeResources()) {
		explain(t, report)
	}
	for i, want := range resources() {
		if s := report.Resources[i]; len(s.Points) == 0 || s.Points[len(s.Points)-1].Value <= 0 {
			t.Errorf("the %s of the %s was measured as %v", want.Resource, want.Of, s.Points)
		}
	}
}

// explain fails the test, with the ends of a run's logs.
func explain(t *testing.T, report *Report) {
	t.Helper()
	t.Errorf("%s %s\n%s", report.Options.Name(), report.Summary(), report.Failure)
	logs, _ := filepath.Glob(filepath.Join(report.Options.Out, "*.log"))
	for _, path := range logs {
		log, _ := os.ReadFile(path)
		t.Logf("end of %s:\n%s", path, log[max(0, len(log)-2500):])
	}
}
