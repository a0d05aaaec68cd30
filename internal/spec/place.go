package spec

import (
	"os"
	"strings"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/trust"
	"github.com/penstock-io/penstock/record"
)

// place is where a stream goes, as far as the settings tell. Its system is "" if they do not.
type place struct {
	lane           *engine.Lane
	system, target string
}

func placeOf(lane *engine.Lane, stream string) place {
	if lane.Spread != "" {
		stream = "*"
	}
	return placeIn(lane, lane.Sink, lane.SinkObject(stream, nil))
}

func placeIn(lane *engine.Lane, built connector.Sink, object record.Object) place {
	sink, able := built.(interface {
		connector.Located
		connector.Resumer
	})
	if !able {
		return place{lane: lane}
	}
	if files, writesFiles := sink.(fileWriter); writesFiles {
		if paths := files.Files([]string{object.Name}); len(paths) > 0 {
			return place{lane, "file", paths[0].Real()}
		} else if sink.Target(object) == os.DevNull {
			return place{lane: lane}
		}
	}
	// Spellings that some database takes for one table are taken for one here.
	target := strings.ToLower(strings.ReplaceAll(sink.Target(object), `"`, ""))
	return place{lane, sink.Place(), strings.TrimPrefix(strings.TrimPrefix(target, "public."), "main.")}
}

type fileWriter interface {
	Files(streams []string) []connector.Path
}

func placesOf(lane *engine.Lane) (places []place) {
	for _, stream := range lane.Picked() {
		places = append(places, placeOf(lane, stream))
	}
	return places
}

const globs = "*?["

func isPattern(name string) bool { return strings.ContainsAny(name, globs) }

// overlaps takes two patterns to meet unless their fixed beginnings or ends tell them apart.
func (p place) overlaps(other place) bool {
	a, b := p.target, other.target
	if p.system == "" || p.system != other.system {
		return false
	} else if !isPattern(a) || !isPattern(b) {
		return trust.Matches(a, b) || trust.Matches(b, a)
	}
	headA, headB := a[:strings.IndexAny(a, globs)], b[:strings.IndexAny(b, globs)]
	tailA, tailB := a[strings.LastIndexAny(a, globs+"]")+1:], b[strings.LastIndexAny(b, globs+"]")+1:]
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) && (strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}
