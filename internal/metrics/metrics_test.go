package metrics

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestNamesPastTheBoundShareOneSeriesAndCrowdOutNoDeployedOne(t *testing.T) {
	set := New(func() (Survey, error) { return Survey{}, errors.New("down") })
	for i := range MostOthers + 50 {
		set.Pipeline(fmt.Sprint("p", i), false).Read(1, 1)
	}
	set.Pipeline("orders", true).Read(7, 1)
	scrape := httptest.NewRecorder()
	set.Handler().ServeHTTP(scrape, httptest.NewRequest("GET", "/", nil))
	text := scrape.Body.String()
	if got := strings.Count(text, "penstock_rows_read_total{"); got != MostOthers+2 {
		t.Errorf("%d series", got)
	}
	for _, line := range []string{`penstock_rows_read_total{pipeline="(other)"} 50`, `penstock_rows_read_total{pipeline="orders"} 7`, "penstock_store_up 0"} {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestHistoryForgetsWhatIsOldAndShowsIdleSpans(t *testing.T) {
	var h history
	at := func(span int) time.Time { return time.Unix(int64(1000+span)*spanSeconds, 0) }
	h.note(at(0), func(s *span) { s.rows = 500 })
	h.note(at(keptSpans+1), func(s *span) { s.rows, s.lag, s.lagged = 10, time.Second, true })
	points := h.upTo(at(keptSpans + 2))
	idle, last := points[len(points)-2], points[len(points)-1]
	if len(points) != keptSpans-1 || idle.Rate != 0 || idle.Lag != nil || last.Rate != 2 || *last.Lag != 1 {
		t.Errorf("%d points, ending %+v, %+v", len(points), idle, last)
	}
}
