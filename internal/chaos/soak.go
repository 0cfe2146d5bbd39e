//go:build linux

package chaos

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/understudy/understudy/internal/profile"
	"github.com/understudy/understudy/internal/wake"
	pb "github.com/understudy/understudy/proto"
)

const (
	shortestSoak = time.Minute
	soakRounds   = 60
	soakSamples  = 180
	mib          = 1 << 20
)

// soakWindow is how long nodes keep archived content, provenance and ingest keys in a soak: so
// short that all three are level before the first third of it is over.
func soakWindow(soak time.Duration) time.Duration { return max(soak/10, 15*time.Second) }

// fillRaftLog does for the supervisors' log what soakWindow does for the nodes. It gets an entry a second at most, so it
// would take longer than a soak to reach the length at which it is cut. If it is never cut, it still grows from here.
func (c *campaign) fillRaftLog(ctx context.Context) error {
	const callers, each = 16, 500
	errs := make([]error, callers)
	var calls sync.WaitGroup
	for i := range errs {
		calls.Go(func() {
			for n := 0; n < each && errs[i] == nil; n++ {
				_, errs[i] = c.Client.MarkDrill(ctx, &pb.MarkDrillRequest{Node: c.nodes[0]})
			}
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

// The resources, as a report names them.
const (
	memory      = "memory (MiB)"
	goroutines  = "goroutines"
	descriptors = "descriptors"
	diskUse     = "disk (MiB)"
)

var kinds = []string{"workers", "supervisors", "gateways"}

// resources returns every series of a soak, so that one which is never sampled fails it.
func resources() (all []*Series) {
	for _, kind := range kinds {
		for _, resource := range []string{memory, goroutines, descriptors, diskUse} {
			if resource != diskUse || kind != "gateways" {
				all = append(all, &Series{Resource: resource, Of: kind})
			}
		}
	}
	return all
}

// sampleResources adds up each resource over the processes of a kind, since which of them is busy changes with every fault.
func (c *campaign) sampleResources(ctx context.Context) {
	for wake.Wait(ctx, nil, max(c.Soak/soakSamples, time.Second)) {
		for i, names := range [][]string{c.workers, supervisors, gateways} {
			// A sample that a fault holds up is left out. Too few of them fail the soak.
			sums, _ := c.sample(ctx, names)
			for _, s := range c.report.Resources {
				if value, has := sums[s.Resource]; has && s.Of == kinds[i] {
					s.add(Point{c.report.now(), value})
				}
			}
		}
	}
}

func (c *campaign) sample(ctx context.Context, names []string) (map[string]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	sums := map[string]float64{}
	for _, name := range names {
		process, err := procfs.NewProc(c.Pid(name))
		if err != nil {
			return nil, err
		}
		status, statusErr := process.NewStatus()
		open, openErr := process.FileDescriptorsLen()
		data, profileErr := profile.Fetch(ctx, c.Client, name, &pb.GetProfileRequest{Kind: "goroutine"})
		running, countErr := countGoroutines(data)
		if err := errors.Join(statusErr, openErr, profileErr, countErr); err != nil {
			return nil, err
		}
		sums[memory] += float64(status.RssAnon) / mib
		sums[descriptors] += float64(open)
		sums[goroutines] += float64(running)
	}
	for _, d := range c.disksOf(names) {
		used, err := d.used()
		if err != nil {
			return nil, err
		}
		sums[diskUse] += float64(used) / mib
	}
	return sums, nil
}

// countGoroutines adds up a goroutine profile. In pprof's format, field 2 of a profile is a
// sample, and field 2 of that is its value.
func countGoroutines(compressed []byte) (count uint64, err error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return 0, err
	}
	data, err := io.ReadAll(reader)
	for _, sample := range secondFields(data) {
		sample, _ = protowire.ConsumeBytes(sample)
		for _, value := range secondFields(sample) {
			n, _ := protowire.ConsumeVarint(value)
			count += n
		}
	}
	return count, err
}

// secondFields returns what follows the tag of each field number 2 in a message.
func secondFields(message []byte) (values [][]byte) {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return values
		}
		if number == 2 {
			values = append(values, message[1:size])
		}
		message = message[size:]
	}
}

// judgeResources fails unless every series of a soak is flat.
func (r *Report) judgeResources() (err error) {
	for _, s := range r.Resources {
		err = errors.Join(err, s.judge(r.Seconds))
	}
	return err
}
