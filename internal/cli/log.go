package cli

import (
	"io"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/penstock-io/penstock/fault"
)

type logFlags struct {
	level, format string
	// isJSON is set once the log has started so.
	isJSON bool
}

func (l *logFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&l.level, "log.level", "info", "The least `LEVEL` that is logged: debug, info, warn or error")
	flags.StringVar(&l.format, "log.format", "text", "The log's `FORMAT`: text or json")
}

// start also takes Conduit's words, trace and cli.
func (l *logFlags) start(to io.Writer) error {
	level := slog.LevelDebug
	if l.level != "trace" && level.UnmarshalText([]byte(l.level)) != nil {
		return fault.New(fault.InvalidArgument, "--log.level cannot be %s", fault.Quote(l.level)).Suggest("Use debug, info, warn or error.")
	}
	switch options := (&slog.HandlerOptions{Level: level}); l.format {
	case "text", "cli":
		slog.SetDefault(slog.New(slog.NewTextHandler(to, options)))
	case "json":
		l.isJSON = true
		slog.SetDefault(slog.New(slog.NewJSONHandler(to, options)))
	default:
		return fault.New(fault.InvalidArgument, "--log.format cannot be %s", fault.Quote(l.format)).Suggest("Use text or json.")
	}
	return nil
}
