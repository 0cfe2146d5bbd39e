package sim

import (
	"errors"
	"io"
	"slices"
	"syscall"

	"github.com/understudy/understudy/node/volume"
)

var errDead = errors.New("the process is dead")

// mount is a directory as one process sees it. Operations fail here, and a dead process changes nothing.
// It never waits, since a replica calls it with locks held.
type mount struct {
	volume.FS
	worker *worker
}

// layout returns the node's directories on the worker's storage.
func (k *worker) layout() volume.Layout {
	return volume.Under("").Wrap(func(d volume.Directory) volume.FS { return k.mount(string(d.Role)) })
}

func (k *worker) mount(name string) volume.FS {
	if k.w.kind == nfs {
		return mount{nfsDirectory{k.machine.client, name}, k}
	}
	return mount{k.machine.disk.Directory(name), k}
}

// enter comes before each operation, and says how it fails.
func (m mount) enter(op volume.Operation, name string) error {
	k := m.worker
	if k.w.kind == replicated {
		k.spring(op)
	}
	if k.dead {
		return errDead
	}
	if k.w.tracing {
		k.w.detail("%s: %s %s/%s", k.name, op, m, name)
	}
	if op != volume.OpOpen && op != volume.OpList {
		k.w.written = true
	}
	if op != k.failing {
		return nil
	}
	k.failing, k.hurt = "", true
	k.w.count("faults: failed " + string(op))
	k.w.note("%s fails to %s %s/%s", k.name, op, m, name)
	return syscall.EIO
}

// call is for an operation whose error may hide a success, as when a file server's answer is lost.
func (m mount) call(op volume.Operation, name string, do func() error) error {
	err := m.enter(op, name)
	if err == nil {
		return do()
	}
	if w := m.worker.w; w.kind == nfs && !m.worker.dead && w.oneIn(2) && do() == nil {
		w.count("NFS: errors that hid a success")
		if op == volume.OpCreate && w.oneIn(2) {
			return syscall.EEXIST // The call was sent twice.
		}
	}
	return err
}

func (m mount) Create(name string) (volume.Writer, error) {
	var w volume.Writer
	err := m.call(volume.OpCreate, name, func() (err error) {
		w, err = m.FS.Create(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return mountedWriter{mountedFile{m.describe(name, w), w.(file)}, w}, nil
}

func (m mount) Remove(name string) error {
	return m.call(volume.OpRemove, name, func() error { return m.FS.Remove(name) })
}

func (m mount) Stamp(name string, offset int64) error {
	return m.call(volume.OpStamp, name, func() error { return m.FS.Stamp(name, offset) })
}

func (m mount) Open(name string) (volume.Reader, error) {
	if err := m.enter(volume.OpOpen, name); err != nil {
		return nil, err
	}
	r, err := m.FS.Open(name)
	if err != nil {
		return nil, err
	}
	return mountedReader{r, m.describe(name, r)}, nil
}

func (m mount) List(dir string) ([]volume.Entry, error) {
	if err := m.enter(volume.OpList, dir); err != nil {
		return nil, err
	}
	return m.FS.List(dir)
}

func (m mount) Walk() ([]volume.Entry, error) { return m.FS.(volume.Editable).Walk() }

func (m mount) Modified(name string) (int64, error) { return m.FS.(volume.Editable).Modified(name) }

func (m mount) Backdate(name string, modified int64) error {
	return m.FS.(volume.Editable).Backdate(name, modified)
}

func (m mount) Edit(name string) (volume.Editor, error) {
	if err := m.enter(volume.OpCreate, name); err != nil {
		return nil, err
	}
	e, err := m.FS.(volume.Editable).Edit(name)
	if err != nil {
		return nil, err
	}
	return mountedEditor{mountedFile{m.describe(name, e), e.(file)}, e}, nil
}

// descriptor is a file that a process has open.
type descriptor struct {
	mount  mount
	name   string
	closer io.Closer
}

func (m mount) describe(name string, closer io.Closer) *descriptor {
	d := &descriptor{m, name, closer}
	m.worker.descriptors = append(m.worker.descriptors, d)
	return d
}

func (d *descriptor) Close() error {
	k := d.mount.worker
	if k.dead {
		return errDead
	}
	k.descriptors = slices.DeleteFunc(k.descriptors, func(open *descriptor) bool { return open == d })
	return d.closer.Close()
}

type mountedReader struct {
	volume.Reader
	descriptor *descriptor
}

func (r mountedReader) Close() error { return r.descriptor.Close() }

// file is what the writers and editors of both simulated file systems have in common.
type file interface {
	Sync() error
	FailSync()
}

type mountedFile struct {
	*descriptor
	file file
}

func (f mountedFile) Sync() error {
	err := f.mount.enter(volume.OpSync, f.name)
	if err == nil {
		return f.file.Sync()
	}
	if !f.mount.worker.dead {
		f.file.FailSync()
	}
	return err
}

// write lets a write that fails, or whose process dies, get part of the way.
func (f mountedFile) write(b []byte, do func([]byte) (int, error)) (int, error) {
	k := f.mount.worker
	if k.dead {
		return 0, errDead
	}
	if err := f.mount.enter(volume.OpWrite, f.name); err != nil {
		n, _ := do(b[:k.w.random.IntN(max(len(b), 1))])
		return n, err
	}
	return do(b)
}

type mountedWriter struct {
	mountedFile
	writer volume.Writer
}

func (w mountedWriter) Write(b []byte) (int, error) { return w.write(b, w.writer.Write) }

func (w mountedWriter) Prepare(size int64) error {
	if err := w.mount.enter(volume.OpWrite, w.name); err != nil {
		return err
	}
	return w.writer.Prepare(size)
}

type mountedEditor struct {
	mountedFile
	editor volume.Editor
}

func (e mountedEditor) WriteAt(b []byte, offset int64) (int, error) {
	return e.write(b, func(b []byte) (int, error) { return e.editor.WriteAt(b, offset) })
}

func (e mountedEditor) Truncate(size int64) error {
	if err := e.mount.enter(volume.OpWrite, e.name); err != nil {
		return err
	}
	return e.editor.Truncate(size)
}
