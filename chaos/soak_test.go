//go:build linux

package chaos

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// gauges are what must not grow, with how much their median may differ between the second and the last sixth of the time.
var gauges = []struct {
	name  string
	unit  float64
	slack float64
}{
	{"penstock_process_resident_memory_bytes", 1 << 20, 6},
	{"penstock_go_goroutines", 1, 3},
	{"penstock_process_open_fds", 1, 3},
}

func scrape(t *testing.T, address string) (values []float64) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer chaos")
	reply, err := http.DefaultClient.Do(request)
	must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(t, err)
	for _, gauge := range gauges {
		found := regexp.MustCompile(`(?m)^` + gauge.name + ` (\S+)$`).FindSubmatch(text)
		if found == nil {
			t.Fatalf("%s is not in:\n%s", gauge.name, text)
		}
		value, err := strconv.ParseFloat(string(found[1]), 64)
		must(t, err)
		values = append(values, value/gauge.unit)
	}
	return values
}

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("-soak says for how long")
	}
	l := newLab(t)
	for _, r := range []route{{postgres, postgres, mirror}, {mariaDB, sqlite, mirror}, {file, mariaDB, incremental}} {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			tr := l.newTrial(t, r)
			tr.deploy()
			server := tr.start("serve", "--listen", "127.0.0.1:0", "--auth-token", "chaos")
			tr.awaitLog("started on", server)
			address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(server.stderr.String())[1]
			stopWriting := tr.keepWriting(100 * time.Millisecond)
			const parts, samplesInPart = 6, 31
			medians := make([][]float64, len(gauges))
			for range parts {
				samples := make([][]float64, len(gauges))
				for range samplesInPart {
					time.Sleep(*soak / parts / samplesInPart)
					for i, value := range scrape(t, address) {
						samples[i] = append(samples[i], value)
					}
				}
				for i := range samples {
					slices.Sort(samples[i])
					medians[i] = append(medians[i], samples[i][samplesInPart/2])
				}
			}
			stopWriting()
			tr.awaitVersion(tr.history.version(), server)
			must(t, server.Process.Signal(syscall.SIGTERM))
			<-server.ended
			tr.compare(true)
			fmt.Printf("%s: %d changes in %s\n", r, len(tr.history.changes(0, tr.history.version())), *soak)
			for i, gauge := range gauges {
				if fmt.Printf("  %s: %.0f\n", gauge.name, medians[i]); medians[i][parts-1] > medians[i][1]+gauge.slack {
					t.Errorf("%s grows", gauge.name)
				}
			}
		})
	}
}
