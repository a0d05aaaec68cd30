package connector

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Path is a file or folder that a config may use. It need not exist. If the config is confined to a
// folder, every method goes through os.Root, so a link that appears after the check cannot lead out.
type Path struct {
	// name is what is opened: relative to root, or absolute if there is none.
	root, name string
	real       string
}

// Path screens a path from the settings. Its error is a *fault.Error.
func (e *Env) Path(name string) (Path, error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(e.Workspace, name)
	}
	p := OwnPath(filepath.Clean(name))
	if e.Screen == nil {
		return p, nil
	}
	root, refusal := e.Screen.Path(p.real)
	if refusal != nil {
		return Path{}, refusal
	}
	if root != "" {
		p.root = root
		p.name, _ = filepath.Rel(root, p.real) // both are absolute, and one holds the other
	}
	return p, nil
}

// OwnPath is for an absolute path that no config chose, such as a temporary file's.
func OwnPath(name string) Path {
	const mostLinks = 40
	links := mostLinks
	return Path{name: name, real: withoutLinks(name, &links)}
}

// withoutLinks also follows a link to something that does not exist yet, which a writer would create.
func withoutLinks(name string, links *int) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if filepath.Dir(name) == name {
		return name
	}
	folder := withoutLinks(filepath.Dir(name), links)
	name = filepath.Join(folder, filepath.Base(name))
	target, err := os.Readlink(name)
	if *links--; err != nil || *links < 0 {
		return name
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(folder, target)
	}
	return withoutLinks(filepath.Clean(target), links)
}

// Real returns the absolute path without links, for a library that opens files by name. It is not for messages.
func (p Path) Real() string { return p.real }

// Confined returns the target's place inside the folder that the config is confined to, if there is one.
func (p Path) Confined() (inside string, confined bool) { return p.name, p.root != "" }

// Target returns what p stands for once its links are followed.
func (p Path) Target() Path {
	if p.root == "" {
		p.name = p.real
	}
	return p
}

// Folder returns the folder that holds the target. That of a root is the root itself.
func (p Path) Folder() Path {
	if p = p.Target(); p.name != "." {
		p.name, p.real = filepath.Dir(p.name), filepath.Dir(p.real)
	}
	return p
}

// Beside returns a file in the target's folder. The name is the connector's own choice, and is not screened.
func (p Path) Beside(name string) Path {
	p = p.Folder()
	p.name, p.real = filepath.Join(p.name, name), filepath.Join(p.real, name)
	return p
}

// within calls the method of os.Root, or the function of package os that does the same.
func within[T any](p Path, confined func(*os.Root, string) (T, error), free func(string) (T, error)) (result T, err error) {
	if p.root == "" {
		return free(p.name)
	}
	root, err := os.OpenRoot(p.root)
	if err != nil {
		return result, err
	}
	defer func() { _ = root.Close() }() // nothing is written through it
	return confined(root, p.name)
}

func (p Path) do(confined func(*os.Root, string) error, free func(string) error) error {
	_, err := within(p, func(root *os.Root, name string) (bool, error) { return false, confined(root, name) },
		func(name string) (bool, error) { return false, free(name) })
	return err
}

// Open is os.Open.
func (p Path) Open() (*os.File, error) { return p.OpenFile(os.O_RDONLY, 0) }

// OpenFile is os.OpenFile.
func (p Path) OpenFile(flag int, mode fs.FileMode) (*os.File, error) {
	return within(p, func(root *os.Root, name string) (*os.File, error) { return root.OpenFile(name, flag, mode) },
		func(name string) (*os.File, error) { return os.OpenFile(name, flag, mode) })
}

// Stat is os.Stat.
func (p Path) Stat() (fs.FileInfo, error) { return within(p, (*os.Root).Stat, os.Stat) }

// CheckWritable returns the error that writing the file, or adding a file to the folder, would meet. It writes
// nothing. What does not exist yet is judged by the nearest folder that does.
func (p Path) CheckWritable() error {
	for missing := false; ; p, missing = p.Folder(), true {
		switch info, err := p.Stat(); {
		case err == nil && missing && !info.IsDir():
			return syscall.ENOTDIR
		case err == nil:
			return mayWrite(p.real)
		case !errors.Is(err, fs.ErrNotExist) || p == p.Folder():
			return err
		}
	}
}

// Remove is os.Remove.
func (p Path) Remove() error { return p.do((*os.Root).Remove, os.Remove) }

// MkdirAll is os.MkdirAll, with the usual mode.
func (p Path) MkdirAll() error {
	return p.do(func(root *os.Root, name string) error { return root.MkdirAll(name, 0o777) },
		func(name string) error { return os.MkdirAll(name, 0o777) })
}

// Rename is os.Rename, onto a path that p was made Beside.
func (p Path) Rename(to Path) error {
	to = to.Target()
	return p.do(func(root *os.Root, name string) error { return root.Rename(name, to.name) },
		func(name string) error { return os.Rename(name, to.name) })
}

// Browse lends the folder for listing. Pass each name found through Env.Path before using it.
func (p Path) Browse(look func(fs.FS) error) error {
	return p.do(func(root *os.Root, name string) error {
		folder, err := fs.Sub(root.FS(), filepath.ToSlash(name))
		if err != nil {
			return err
		}
		return look(folder)
	}, func(name string) error { return look(os.DirFS(name)) })
}
