package conduit

import (
	"github.com/penstock-io/penstock/connector/setting"
)

type dlqKeys struct {
	Plugin    string         `json:"plugin" default:"builtin:log"`
	Settings  *setting.Value `json:"settings"`
	Window    int64          `json:"window-size" default:"1" min:"0"`
	Threshold int64          `json:"window-nack-threshold" min:"0"`
}

// mostLetters is the native limit.
const mostLetters = 100_000

// deadLetters is nil where the first bad record stops the pipeline. A record makes a letter for each of the sinks.
func (p *pipeline) deadLetters(sinks int) *setting.Value {
	at := p.at("dead-letter-queue")
	if !at.given() {
		return nil
	}
	keys, threshold := structure[dlqKeys](at, "plugin", "window-size", "window-nack-threshold"), at.at("window-nack-threshold")
	to := &connector{node: at, plugin: at.at("plugin").plugin(keys.Plugin), settings: at.at("settings")}
	o, most := to.outlet([]arrival{{}}), int64(mostLetters)
	switch {
	case keys.Window > 0 && keys.Threshold >= keys.Window:
		threshold.invalid("window-nack-threshold must be below window-size, which is %d", keys.Window).Suggest("Lower it, or set window-size to 0 for no limit.")
		return nil
	case o == nil || (keys.Window > 0 && keys.Threshold == 0):
		return nil
	case keys.Window > 0:
		most = min(min(keys.Threshold, most)*int64(max(sinks, 1)), most)
		threshold.differs("the pipeline stops once more than %d records wait as dead letters, also if they were not among the last %d", keys.Threshold, keys.Window).
			Suggest("Replay or discard the letters in time, or set window-size to 0 to allow %d.", mostLetters)
	}
	if to.plugin != "log" {
		at.at("plugin").differs("a dead letter is written as a row with its code, message and record, not as an OpenCDC record").Suggest("Have its readers take those columns.")
	}
	if format := to.settings.at("sdk.record.format"); format.written() == "template" {
		format.unsupported("dead letters cannot be written by a template").Suggest("Remove sdk.record.format.")
	}
	return at.block().Set("max", threshold.count(most)).Set("sink", o.sink.Value).Value
}
