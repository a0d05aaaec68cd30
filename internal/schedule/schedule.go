// Package schedule tells when a pipeline's runs are due.
package schedule

import (
	"strings"
	"time"
	_ "time/tzdata" // the binary must know time zones on a machine that has none

	"github.com/robfig/cron/v3"

	"github.com/penstock-io/penstock/fault"
)

// Cron is a schedule as a pipeline file gives it. Its JSON is stored.
type Cron struct {
	Cron     string `json:"cron" required:"true" example:"0 6 * * mon-fri" doc:"Minute, hour, day, month and weekday, or with seconds before them; or @hourly, @daily, @weekly, @monthly, or @every and a duration."`
	Timezone string `json:"timezone" default:"UTC" example:"Europe/London" doc:"The IANA zone in which those times are meant."`
}

// Next returns the first tick after a time. Its error's ConfigPath is the key at fault.
func (c *Cron) Next(after time.Time) (time.Time, *fault.Error) {
	zone, err := time.LoadLocation(c.Timezone)
	if err != nil || c.Timezone == "Local" {
		return time.Time{}, fault.New(fault.FieldInvalid, "%s is not a time zone", fault.Quote(c.Timezone)).At("timezone").Suggest("Use an IANA name, such as UTC or Europe/London.")
	}
	invalid := func(why any) (time.Time, *fault.Error) {
		return time.Time{}, fault.New(fault.FieldInvalid, "%s is not a schedule: %v", fault.Quote(c.Cron), why).At("cron").
			Suggest(`Write five fields, such as "*/5 * * * *" or "0 6 * * mon-fri", or "@every 90s". A zone goes in timezone.`)
	}
	if strings.Contains(c.Cron, "=") {
		return invalid("it has a setting in it")
	}
	ticks, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(withSundayAsZero(c.Cron))
	if err != nil && strings.Contains(err.Error(), "strconv") {
		return invalid("a field has something other than numbers, names of months and days, and * , - /")
	} else if err != nil {
		return invalid(err)
	}
	if pause, err := time.ParseDuration(strings.TrimPrefix(strings.TrimSpace(c.Cron), "@every ")); err == nil && pause < time.Second {
		return invalid("the shortest pause is 1s")
	}
	next := ticks.Next(after.In(zone))
	const everyHour = 1<<24 - 1
	if fields, ok := ticks.(*cron.SpecSchedule); ok && fields.Hour&everyHour != everyHour {
		next = nextOnTheClock(fields, after.In(zone))
	}
	if next.IsZero() {
		return invalid("no such day comes")
	}
	return next.UTC(), nil
}

// withSundayAsZero respells the 7 that cron takes for Sunday too, and the library does not.
func withSundayAsZero(text string) string {
	fields := strings.Fields(text)
	if len(fields) < 5 {
		return strings.Join(fields, " ")
	}
	days := strings.Split(fields[len(fields)-1], ",")
	for i, day := range days {
		if from, toSunday := strings.CutSuffix(day, "-7"); day == "7" || day == "7-7" {
			days[i] = "0"
		} else if toSunday {
			days[i] = from + "-6,0"
		}
	}
	return strings.Join(append(fields[:len(fields)-1], strings.Join(days, ",")), " ")
}

// nextOnTheClock fires once for each time of day, where the library would miss the hour that a change of the clocks
// skips, and fire twice in the one that it repeats.
func nextOnTheClock(fields *cron.SpecSchedule, after time.Time) time.Time {
	for clock := sameClock(after, time.UTC); ; {
		if clock = fields.Next(clock); clock.IsZero() {
			return clock
		}
		next := sameClock(clock, after.Location())
		// A time that is skipped comes out on either side of the gap, and the later is wanted.
		if early := clock.Sub(sameClock(next, time.UTC)); early > 0 {
			next = next.Add(early)
		}
		if next.After(after) {
			return next
		}
	}
}

func sameClock(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}
