package engine

import "github.com/penstock-io/penstock/connector"

// Guarantee says what running again after a failure can do to the sink's rows.
type Guarantee string

// The guarantees.
const (
	ExactlyOnce Guarantee = "exactly_once"
	Converging  Guarantee = "converging"
	AtLeastOnce Guarantee = "at_least_once"
)

// Guarantee follows from the read and write modes, and from whether the sink resumes.
func (l *Lane) Guarantee() Guarantee {
	guarantee, _ := l.GuaranteeWithReason()
	return guarantee
}

// GuaranteeWithReason also says why, in a sentence.
func (l *Lane) GuaranteeWithReason() (Guarantee, string) {
	switch write := l.Write(); {
	case l.repeats() != "" && write == connector.Append:
		return AtLeastOnce, l.repeats()
	case l.Read().Resumes() && l.resumer() != nil && l.repeats() == "":
		return ExactlyOnce, "The sink commits rows and position together, and each run goes on from that position."
	case write == connector.Overwrite && l.streamsOut():
		return AtLeastOnce, "The rows are sent as they come, and cannot be taken back after a failure."
	case write == connector.Overwrite:
		return ExactlyOnce, "The rows are staged before they replace the old ones, so a failed read leaves those and a repeated run gives the same ones."
	case write == connector.Upsert || write == connector.Delete:
		return Converging, "Rows are matched by key, so a repeated run ends with the same rows."
	case l.Read().Resumes():
		return AtLeastOnce, "This sink cannot keep a position, so the rows since the last commit are sent again after a failure."
	case l.resumer() == nil:
		return AtLeastOnce, "A full read keeps no position, and this sink cannot take rows back: running it again, also after a failure, sends its rows again."
	}
	return AtLeastOnce, "A full read keeps no position: an append commits whole or not at all, but running it again adds its rows again."
}

// repeats says why a source may send rows from before its position again, if one may.
func (l *Lane) repeats() string {
	for _, feed := range l.Feeds {
		if source, repeats := feed.Source.(connector.Repeater); repeats && l.Read().Resumes() && source.Repeats() != "" {
			return source.Repeats()
		}
	}
	return ""
}

// streamsOut reports whether a sink that could take rows back has been pointed at a pipe or a device.
func (l *Lane) streamsOut() bool {
	_, able := l.Sink.(connector.Resumer)
	return able && l.resumer() == nil
}
