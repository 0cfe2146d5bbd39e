package memory

import (
	"slices"
	"strings"

	"github.com/understudy/understudy/node/volume"
)

func (d directory) Edit(name string) (volume.Editor, error) {
	defer d.lock()()
	f, err := d.find(name)
	if err != nil {
		f = &file{}
		d.store.files[d.path(name)] = f
	}
	return editor{&handle{directory: d, file: f}}, nil
}

func (d directory) Walk() ([]volume.Entry, error) {
	defer d.lock()()
	var entries []volume.Entry
	for name, f := range d.store.files {
		if name, inside := strings.CutPrefix(name, d.root+"/"); inside {
			entries = append(entries, volume.Entry{Name: name, Size: int64(len(f.data))})
		}
	}
	slices.SortFunc(entries, func(a, b volume.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

// A store has no clock, so every file's time is zero.
func (directory) Modified(string) (int64, error) { return 0, nil }
func (directory) Backdate(string, int64) error   { return nil }

type editor struct{ *handle }

func (e editor) WriteAt(b []byte, offset int64) (int, error) {
	defer e.lock()()
	if err := e.store.grow(e.file, int(offset)+len(b)); err != nil {
		return 0, err
	}
	e.file.write(b, int(offset))
	return len(b), nil
}

func (e editor) Truncate(size int64) error {
	defer e.lock()()
	f := e.file
	if extra := int64(len(f.data)) - size; extra > 0 {
		if !f.gone {
			e.store.used -= extra
		}
		f.truncate(int(size))
	}
	return e.store.grow(f, int(size))
}
