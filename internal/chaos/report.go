//go:build linux

package chaos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/understudy/understudy/internal/bench"
	"github.com/understudy/understudy/internal/ledger"
)

const reportFile = "report.json"

// Report is what one run found.
type Report struct {
	Options Options
	Began   time.Time
	Seconds float64
	// Failure is empty if the run passed.
	Failure string
	// Failovers counts the epochs that followed a failure and went on to serve.
	Failovers, Switchovers int
	// Audited says that the output was read. Until then Tally has every record as lost.
	Audited    bool
	Tally      ledger.Tally
	Rounds     []Round
	Throughput []Point
	Resources  []*Series
}

// Round is one fault. Its times are in seconds from the start of the load.
type Round struct {
	Fault, Nuisance, Node, Worker string
	Struck, Healed, Settled       float64
	// Pause is the longest time for which any node acknowledged nothing.
	Pause float64
}

func (r *Report) now() float64 { return time.Since(r.Began).Seconds() }

// Summary is the report in one line.
func (r *Report) Summary() string {
	verdict, output := "passed", "the output was not read"
	if r.Failure != "" {
		verdict = "FAILED"
	}
	if r.Audited {
		output = fmt.Sprintf("%d lost, %d duplicated, %d damaged", r.Tally.Lost, r.Tally.Duplicated, r.Tally.Damaged)
	}
	return fmt.Sprintf("%s: %d failovers and %d switchovers in %d rounds and %.0f s; %d records acknowledged, %s",
		verdict, r.Failovers, r.Switchovers, len(r.Rounds), r.Seconds, r.Tally.Acknowledged, output)
}

func (r *Report) save(name string, data []byte) error {
	return os.WriteFile(filepath.Join(r.Options.Out, name), data, 0o644)
}

func (r *Report) write() error {
	data, err := json.Marshal(r)
	return errors.Join(err, r.save("report.md", r.markdown()), r.save("plot.svg", r.plot()), r.save(reportFile, data))
}

// faults returns the rounds of each fault that had any, in the order of the table of faults.
func (r *Report) faults() (groups [][]Round) {
	for _, name := range FaultNames() {
		if rounds := slices.DeleteFunc(slices.Clone(r.Rounds), func(round Round) bool { return round.Fault != name }); len(rounds) > 0 {
			groups = append(groups, rounds)
		}
	}
	return groups
}

func (r *Report) markdown() []byte {
	w := new(bytes.Buffer)
	fmt.Fprintf(w, "# %s, seed %d\n\n%s.\n\n", r.Options.Name(), r.Options.Seed, r.Summary())
	if r.Failure != "" {
		fmt.Fprintf(w, "````\n%s\n````\n\n", r.Failure)
	}
	fmt.Fprint(w, "![Throughput and faults](plot.svg)\n\n| Fault | Rounds | Median pause (s) | Longest pause (s) |\n| --- | --- | --- | --- |\n")
	for _, rounds := range r.faults() {
		var pauses []float64
		for _, round := range rounds {
			pauses = append(pauses, round.Pause)
		}
		fmt.Fprintf(w, "| %s | %d | %.2f | %.2f |\n", rounds[0].Fault, len(rounds), bench.Median(pauses), slices.Max(pauses))
	}
	if len(r.Resources) > 0 {
		fmt.Fprint(w, "\n| Of all | Resource | Middle third | Last third | Limit |\n| --- | --- | --- | --- | --- |\n")
	}
	for _, s := range r.Resources {
		fmt.Fprintf(w, "| %s | %s | %.1f | %.1f | %.1f |\n", s.Of, s.Resource, s.Middle, s.Last, s.Limit)
	}
	return w.Bytes()
}
