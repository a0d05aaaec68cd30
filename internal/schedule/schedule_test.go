package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestTicks(t *testing.T) {
	for _, c := range []struct{ cron, zone, from, want string }{
		{"*/20 * * * *", "UTC", "2031-02-03T04:05:06Z", "02-03 04:20:00, 02-03 04:40:00, 02-03 05:00:00"},
		{"0 6 * * mon-fri", "Asia/Kolkata", "2031-01-31T00:00:00Z", "01-31 00:30:00, 02-03 00:30:00, 02-04 00:30:00"},
		{"0 0 * * 6-7", "UTC", "2031-02-03T04:05:06Z", "02-08 00:00:00, 02-09 00:00:00, 02-15 00:00:00"},
		{"0 0 * * 2,7", "UTC", "2031-02-03T04:05:06Z", "02-04 00:00:00, 02-09 00:00:00, 02-11 00:00:00"},
		{"@every 90s", "UTC", "2031-02-03T04:05:06Z", "02-03 04:06:36, 02-03 04:08:06, 02-03 04:09:36"},
		{"*/2 * * * * *", "UTC", "2031-02-03T04:05:06Z", "02-03 04:05:08, 02-03 04:05:10, 02-03 04:05:12"},
		// The clocks skip 02:30 on 9 March and on 30 March, and show 01:30 twice on 2 November.
		{"30 2 * * *", "America/New_York", "2031-03-08T00:00:00Z", "03-08 07:30:00, 03-09 07:30:00, 03-10 06:30:00"},
		{"30 2 * * *", "Europe/Berlin", "2031-03-29T00:00:00Z", "03-29 01:30:00, 03-30 01:30:00, 03-31 00:30:00"},
		{"30 1 * * *", "America/New_York", "2031-11-01T00:00:00Z", "11-01 05:30:00, 11-02 05:30:00, 11-03 06:30:00"},
		{"30 * * * *", "America/New_York", "2031-11-02T05:00:00Z", "11-02 05:30:00, 11-02 06:30:00, 11-02 07:30:00"},
	} {
		at, _ := time.Parse(time.RFC3339, c.from)
		var got []string
		for range 3 {
			next, err := (&Cron{c.cron, c.zone}).Next(at)
			if err != nil {
				t.Fatal(err)
			}
			at, got = next, append(got, next.Format("01-02 15:04:05"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestWhatIsNoSchedule(t *testing.T) {
	for c, path := range map[Cron]string{
		{"* * *", "UTC"}: "/cron", {"61 * * * *", "UTC"}: "/cron", {"0 0 30 2 *", "UTC"}: "/cron", {"TZ=UTC", "UTC"}: "/cron", {"", "UTC"}: "/cron",
		{"@every -1s", "UTC"}: "/cron", {"@daily", "Mars/Olympus"}: "/timezone", {"@daily", "Local"}: "/timezone",
	} {
		if _, err := c.Next(time.Now()); err == nil || err.ConfigPath != path {
			t.Errorf("%v: got %v", c, err)
		}
	}
}
