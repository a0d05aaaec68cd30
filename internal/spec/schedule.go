package spec

import (
	"strings"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/schedule"
)

// loadSchedule returns nil if there is none that can be used.
func (l *loader) loadSchedule(value *setting.Value) *schedule.Cron {
	if value == nil || value.Shape == setting.Null {
		return nil
	}
	block := value
	if value.Shape != setting.Map {
		block = &setting.Value{Shape: setting.Map, Position: value.Position, Entries: []setting.Entry{{Key: "cron", Value: value}}}
	}
	var cron schedule.Cron
	findings := setting.Decoder{}.Decode(ScheduleFields(), block, &cron)
	if len(findings) == 0 {
		_, invalid := cron.Next(l.now)
		if invalid == nil {
			return &cron
		}
		findings = fault.List{invalid}
	}
	for _, finding := range findings {
		if block != value {
			finding.ConfigPath = strings.TrimPrefix(finding.ConfigPath, "/cron")
		}
	}
	l.reportUnder(l.pathOf("schedule"), findings)
	return nil
}
