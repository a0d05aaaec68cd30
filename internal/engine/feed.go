package engine

import (
	"cmp"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// Feed is the way of a named stream into a lane, or else of all the streams of a source.
//
// A stream has up to three names. Its source has its own. The sink and the transforms know it by its plain name, which
// is that one unless the pipeline names it. Everything else uses the plain name after the feed's Prefix.
type Feed struct {
	*Reader
	// Log, if set, is what a run reads in the Reader's place.
	Log *Reader
	// Name is the named stream's. Prefix is the source's ID and a slash, where the pipeline has several sources.
	Name, Prefix string
	Steps        []Step
	// Key, if set, takes the place of the source's. After names the streams that come first.
	Key, After []string
	// Idle says that the run leaves the named stream out. Skip names those of a source that it leaves out.
	Idle bool
	Skip []string
}

// Streams names them from the settings alone, so some may be patterns.
func (f *Feed) Streams() (streams []string) {
	if f.Name != "" {
		return []string{f.Name}
	} else if f.Source == nil {
		return nil
	}
	for _, name := range f.Source.Streams() {
		streams = append(streams, f.Prefix+name)
	}
	return streams
}

// Plain returns the name by which the sink knows one of its streams.
func (f *Feed) Plain(stream string) string { return strings.TrimPrefix(stream, f.Prefix) }

// Has reports whether a stream of this name would be one of its own.
func (f *Feed) Has(stream string) bool {
	return stream == f.Name || (f.Name == "" && strings.HasPrefix(stream, f.Prefix))
}

// AnswersTo reports whether a user means one of its streams by this name.
func (f *Feed) AnswersTo(stream, name string) bool {
	return name == stream || name == f.Plain(stream) || name == connector.EveryStream || name == f.Prefix+connector.EveryStream
}

// runReader is the one that a run reads it through.
func (f *Feed) runReader() *Reader { return cmp.Or(f.Log, f.Reader) }

// stream returns the name of one that the source calls so.
func (f *Feed) stream(own string) string { return cmp.Or(f.Name, f.Prefix+own) }

// SourceError is the Reader's Error, for a stream under the lane's name for it.
func (f *Feed) SourceError(err error) *fault.Error {
	coded := f.Error(err)
	if coded.Stream != "" || f.Name != "" {
		coded.Stream = f.stream(coded.Stream)
	}
	return coded
}
