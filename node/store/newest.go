package store

import (
	"github.com/understudy/understudy/node/content"
	"github.com/understudy/understudy/node/flowfile"
	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/volume"
)

// CheckNewestContent reads the bodies that were queued after the checkpoint and are queued still, and returns the first
// damage. It passes over the first trusted bytes of each file. Damage to the log itself is left for a takeover to report.
func CheckNewestContent(layout volume.Layout, trusted func(d volume.Directory, name string) int64) error {
	log, err := journal.Read(layout.Of(volume.FlowFile)[0].FS)
	if err != nil || len(log.Damage) > 0 {
		return err
	}
	var bodies []flowfile.Claim // In the log's order, which is mostly the files'.
	references := map[flowfile.Claim]int64{}
	count := func(claim *flowfile.Claim, delta int64) {
		body := flowfile.Claim{File: claim.File, Offset: claim.Offset, Body: claim.Body}
		if _, known := references[body]; !known {
			bodies = append(bodies, body)
		}
		references[body] += delta
	}
	for _, record := range log.Tail {
		c, err := decodeCommit(record)
		if err != nil {
			return err
		}
		content.References(c.Changes, count)
	}
	repository := content.New(content.Options{Directories: layout.Of(volume.Content)})
	defer repository.Close()
	for _, body := range bodies {
		if references[body] > 0 {
			if err := repository.Check(body, trusted); err != nil {
				return err
			}
		}
	}
	return nil
}
