package volume

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Editable is a directory whose files can be changed in place. That is for the copies of a replicated volume,
// each of which only one process ever opens. A node never sees it.
type Editable interface {
	FS
	// Edit opens a file for writing anywhere. It makes the file and its directories if need be.
	Edit(name string) (Editor, error)
	// Walk returns the files at any depth, with their whole relative names.
	Walk() ([]Entry, error)
	// Modified returns a file's time as a listing gives it, and Backdate sets that.
	Modified(name string) (int64, error)
	Backdate(name string, modified int64) error
}

// Editor changes a file. Sync is as for a Writer.
type Editor interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// Edit implements Editable.
func (d Disk) Edit(name string) (Editor, error) {
	const flags = os.O_WRONLY | os.O_CREATE
	path := d.path(name)
	f, err := openFile(path, flags)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeDirectory(filepath.Dir(path), true); err == nil {
			f, err = openFile(path, flags)
		}
	}
	if err != nil {
		return nil, err
	}
	return newDiskWriter(f), nil
}

// Walk implements Editable.
func (d Disk) Walk() ([]Entry, error) {
	var entries []Entry
	err := fs.WalkDir(os.DirFS(string(d)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				entries = append(entries, Entry{Name: name, Size: info.Size(), Modified: info.ModTime().UnixMilli()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return entries, err
}

// Modified implements Editable.
func (d Disk) Modified(name string) (int64, error) {
	info, err := os.Stat(d.path(name))
	if err != nil {
		return 0, err
	}
	return info.ModTime().UnixMilli(), nil
}

// Backdate implements Editable.
func (d Disk) Backdate(name string, modified int64) error {
	return os.Chtimes(d.path(name), time.Time{}, time.UnixMilli(modified))
}
