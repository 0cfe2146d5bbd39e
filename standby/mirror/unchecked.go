package mirror

import (
	"errors"
	"math"

	"github.com/understudy/understudy/node/frame"
	"github.com/understudy/understudy/node/journal"
	"github.com/understudy/understudy/node/store"
	"github.com/understudy/understudy/node/volume"
)

// A crash takes a copy's newest checksums. A takeover makes them anew from what the disk holds, and has the other copies
// match that, damage included. So a copy stores the checksums of all that a checkpoint refers to before it takes the
// checkpoint, and a successor first holds what is newer against the repositories' own.

// storeChecksums makes the checksums of all that has been synced durable.
func (r *Replica) storeChecksums() {
	r.settleOpenFiles()
	r.catalog.sync()
}

// checkKept disowns a copy whose log has a hole before the checkpoint. Provenance may need those commits, and the log's
// end does not show them. It reads only files that lack checksums, so it must come before they are sealed.
func (r *Replica) checkKept() error {
	log := r.layout.Of(volume.FlowFile)[0]
	err := journal.CheckKept(log.FS, func(name string) bool {
		f := r.find(directoryKey(log) + "/" + name)
		return f != nil && f.unchecked()
	})
	if hole, ok := errors.AsType[*journal.HoleError](err); ok {
		return r.disown(hole)
	}
	if frame.IsDamage(err) {
		return nil // Reading the log's end reports it.
	}
	return err
}

// checkContent disowns a copy whose newest content is damaged. It too must come before the files are sealed.
func (r *Replica) checkContent() error {
	err := store.CheckNewestContent(r.layout, func(d volume.Directory, name string) (settled int64) {
		if f := r.find(directoryKey(d) + "/" + name); f != nil {
			f.publish(func() {
				// A sealed file that is too short is so on every copy, and none should give way for that.
				if settled = f.settled; f.digest != 0 {
					settled = math.MaxInt64
				}
			})
		}
		return settled
	})
	if frame.IsDamage(err) {
		return r.disown(err)
	}
	return err
}
