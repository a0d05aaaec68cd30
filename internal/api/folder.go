package api

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
	"github.com/penstock-io/penstock/internal/store"
)

// folder keeps a folder's pipeline files applied. It looks at them all each time, which also sees a link that is swapped.
type folder struct {
	service *Service
	// only is "" unless the flag names one file in it.
	path, only string
	files      map[string]*pipelineFile
	// left holds the pipelines that it has stopped because their files went.
	left map[string]bool
	// read holds each file as it was last read.
	read map[string]readFile
	// trouble is the last reason for which it could not be read.
	trouble string
}

type pipelineFile struct {
	// text is as it was last read. Name is the last that it gave a pipeline, and pipeline the one that it has been applied as.
	text, name, pipeline string
	// dueAt is when to apply it. It is zero once that is done, or cannot be.
	dueAt time.Time
	// complaint is the last that was logged of this text.
	complaint string
}

const folderPause = 500 * time.Millisecond

func (s *Service) newFolder(path string) (*folder, error) {
	f := &folder{service: s, path: path, files: map[string]*pipelineFile{}, left: map[string]bool{}, read: map[string]readFile{}}
	if !filepath.IsAbs(path) {
		f.path = filepath.Join(s.workspace.Dir, path)
	}
	if info, err := os.Stat(f.path); err == nil && !info.IsDir() {
		f.path, f.only = filepath.Split(f.path)
	}
	if _, err := os.ReadDir(f.path); err != nil {
		return nil, fault.New(fault.InvalidArgument, "--pipelines.path %s is not a folder or file that can be read", fault.Quote(path)).Suggest("Give a folder that exists; a relative one starts at the workspace.")
	}
	return f, nil
}

func (f *folder) watch(ctx context.Context) {
	// Each text must hold still for a moment, so that one which is being written is not taken for whole.
	for looks := 1; ; looks++ {
		if f.look(ctx); looks == 2 {
			f.service.unready.Store(false)
		}
		select {
		case <-time.After(folderPause):
		case <-ctx.Done():
			return
		}
	}
}

func (f *folder) look(ctx context.Context) {
	texts, err := f.readAll()
	if err != nil {
		if err.Error() != f.trouble {
			slog.Error("cannot read the folder of pipelines, so they stay as they are", "error", err)
		}
		f.trouble = err.Error()
		return
	}
	f.trouble = ""
	began := time.Now()
	for name, file := range f.files {
		// An editor may take a file away for a moment, and a renamed one is applied first.
		if _, there := texts[name]; there {
			continue
		} else if file.text != gone {
			file.text, file.dueAt = gone, began.Add(3*folderPause)
		} else if began.After(file.dueAt) && f.release(ctx, name, file.pipeline) {
			delete(f.files, name)
			f.service.unapplied.Delete(file.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		file := f.files[name]
		if file == nil {
			file = &pipelineFile{text: gone}
			f.files[name] = file
		}
		if file.text != texts[name] {
			file.text, file.dueAt, file.complaint = texts[name], began, ""
			described, _ := f.service.describe(ctx, &op.Call{}, given(file.text, nil)) // its faults are told when it is due
			file.name = cmp.Or(described.Name, file.name)
		} else if !file.dueAt.IsZero() && began.After(file.dueAt) && ctx.Err() == nil {
			f.settle(ctx, name, file)
		}
	}
}

// gone stands for the text of a file that is not there.
const gone = "\x00"

func (file *pipelineFile) complain(name string, err *fault.Error) {
	if err.Message != file.complaint {
		slog.Error("not applied: "+err.Message, "file", name, "line", err.Line, "code", err.Code, "suggestion", err.Suggestion)
	}
	file.complaint = err.Message
}

// settle tries again now and then, since the cause of a failure may lie outside the file.
func (f *folder) settle(ctx context.Context, name string, file *pipelineFile) {
	const retryAfter = 15 * time.Second
	file.dueAt = time.Time{}
	err := fault.Guard(func() error { return f.apply(ctx, name, file) })
	if err == nil && f.fileOf(file.name, name) == "" {
		f.service.unapplied.Delete(file.name)
	}
	if err != nil && ctx.Err() == nil {
		cause := fault.From(err, fault.Internal)
		file.dueAt = time.Now().Add(retryAfter)
		file.complain(name, cause)
		f.service.unapplied.Store(file.name, fault.New(cause.Code, "the file %s has not been applied: %s", name, cause.Message).InFile(name, cause.Line, cause.Column).Suggest("%s", cause.Suggestion))
	}
}

func (f *folder) apply(ctx context.Context, name string, file *pipelineFile) error {
	if file.text == "" {
		return fault.New(fault.ConfigParse, "it is empty, or cannot be read").Suggest("Write a pipeline in it, or remove it.")
	}
	call := &op.Call{Caller: folderCaller()}
	p, err := f.service.propose(ctx, call, planArguments{resolvedArguments: given(file.text, nil)})
	if err != nil {
		return err
	}
	// Of two files with one name, neither may change the pipeline: which is the stray copy cannot be known.
	if other := f.fileOf(p.name, name); other != "" && len(p.Changes) > 0 {
		return fault.New(fault.FieldInvalid, "%s has the name %s too", other, fault.Quote(p.name)).Suggest("Give each pipeline its own name.")
	}
	was := file.pipeline
	if file.pipeline = p.name; was != p.name && !f.release(ctx, name, was) {
		file.pipeline = was
		return fault.New(fault.Unavailable, "%s, which it named before, could not be stopped", fault.Quote(was))
	}
	switch {
	case len(p.Changes) == 0 && !f.left[p.name]:
		return nil // one that was stopped on request stays so
	case p.Destroys():
		return fault.New(fault.PlanUnconfirmed, "the change to %s would empty a target or drop a slot", fault.Quote(p.name)).
			Suggest("Read its plan and agree to it with: penstock pipelines deploy %s --apply", filepath.Join(f.path, strings.Replace(name, "#"+p.name, " --pipeline "+p.name, 1)))
	}
	var outcome <-chan verdict
	err = f.audited("apply", subjectOf(p.wanted.text, file.text), func() (err error) {
		outcome, err = f.service.swap(ctx, call, p)
		return err
	})
	if err != nil {
		return err
	}
	delete(f.left, p.name)
	f.service.background.Go(func() {
		if ending := <-outcome; ending.err == nil {
			slog.Info("applied", "file", name, "pipeline", p.name)
		} else if ctx.Err() == nil {
			slog.Error("could not start: "+ending.err.Error(), "file", name, "pipeline", p.name, "code", fault.From(ending.err, fault.Internal).Code)
		}
	})
	return nil
}

func folderCaller() op.Caller {
	return op.Caller{Principal: access.Local(access.Admin), Door: access.Folder, Trusted: true}
}

// audited is for a write that passes through no Invoke.
func (f *folder) audited(action string, subject access.Subject, write func() error) error {
	entry := new(folderCaller()).Entry(action, access.Started)
	entry.Subject = subject
	if err := op.Announce(f.service, entry); err != nil {
		return err
	}
	err := write()
	if entry.Outcome = access.OK; err != nil {
		entry.Outcome, entry.Code = access.Failed, fault.From(err, fault.Internal).Code
	}
	op.Record(f.service, entry)
	return err
}

// fileOf names another file that is there and defines the pipeline, if one does.
func (f *folder) fileOf(pipeline, except string) string {
	for name, file := range f.files {
		if name != except && file.name == pipeline && file.text != gone {
			return name
		}
	}
	return ""
}

// release stops a pipeline that no file defines any longer. Removing it destroys, so that takes a plan.
func (f *folder) release(ctx context.Context, name, pipeline string) (done bool) {
	if pipeline == "" || f.fileOf(pipeline, name) != "" {
		return true
	}
	runs, _, err := f.service.runs(&op.Call{})
	if err == nil {
		err = f.audited("stop", access.Subject{Target: pipeline}, func() error { return runs.Stop(ctx, pipeline, store.Drain) })
	}
	if err != nil {
		return fault.From(err, fault.Internal).Code == fault.NotFound
	}
	f.left[pipeline] = true
	slog.Warn("stopped, since its file has gone; it stays deployed, with any slot, until a plan removes it", "file", name, "pipeline", pipeline)
	return true
}
