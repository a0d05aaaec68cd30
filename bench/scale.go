//go:build unix

package main

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // the driver, for filling the store
)

// server is a penstock serve with a workspace of its own.
type server struct {
	*exec.Cmd
	url string
}

func (l *lab) serve(dir string, flags ...string) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &server{exec.Command(l.penstock, append([]string{"serve", "--dir", dir, "--listen", free.Addr().String(), "--auth-token", "bench"}, flags...)...), "http://" + free.Addr().String()}
	if err := errors.Join(free.Close(), s.Start()); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if _, err = s.get("/readyz"); err == nil {
			return s, nil
		}
	}
	return nil, errors.Join(err, s.stop())
}

func (s *server) get(path string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, s.url+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer bench")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, text)
	}
	return string(text), err
}

func (s *server) stop() error { return errors.Join(s.Process.Signal(syscall.SIGTERM), s.Wait()) }

func (s *server) cpu() time.Duration { return s.ProcessState.UserTime() + s.ProcessState.SystemTime() }

const scheduled, storedRuns = 500, 100_000

// scale measures a server whose pipelines are between ticks, and inspect among many runs.
func (l *lab) scale() error {
	dir := filepath.Join(l.dir, "scale")
	if err := os.MkdirAll(filepath.Join(dir, "pipelines"), 0o777); err != nil {
		return err
	}
	for i := range scheduled {
		config := fmt.Sprintf("name: p%d\nschedule: '@every 24h'\nsource: {type: generator, rows: 10}\nsink: {type: file, path: out%[1]d.jsonl}\n", i)
		if err := os.WriteFile(filepath.Join(dir, "pipelines", fmt.Sprint(i, ".yaml")), []byte(config), 0o666); err != nil {
			return err
		}
	}
	deploying, err := l.serve(dir, "--pipelines.path", "pipelines")
	if err != nil {
		return err
	}
	if err := deploying.stop(); err != nil {
		return err
	}
	if err := l.fillRuns(dir); err != nil {
		return err
	}
	// The processor time of a server that stops at once is taken from that of one that waits.
	const idle = 30 * time.Second
	var waited [2]*server
	for i := range waited {
		if waited[i], err = l.serve(dir, "--pipelines.path", "pipelines"); err != nil {
			return err
		}
		time.Sleep(time.Duration(i) * idle)
		if err := waited[i].stop(); err != nil {
			return err
		}
	}
	fmt.Printf("serve: %d scheduled pipelines take %d MiB and %.1f%% of a core between ticks\n",
		scheduled, peakBytes(waited[1].ProcessState)>>20, 100*(waited[1].cpu()-waited[0].cpu()).Seconds()/idle.Seconds())

	asked, err := l.serve(dir)
	if err != nil {
		return err
	}
	one, oneErr := asked.timeOf("/v1/pipelines/p0", `"written":10`)
	page, pageErr := asked.timeOf("/v1/pipelines", `"state":"scheduled"`)
	if err := errors.Join(oneErr, pageErr, asked.stop()); err != nil {
		return err
	}
	fmt.Printf("serve: among %d runs, inspect takes %s for one pipeline and %s for a page of them\n\n", storedRuns, one, page)
	return nil
}

// fillRuns has one pipeline run, and stores copies of its record.
func (l *lab) fillRuns(dir string) error {
	s, err := l.serve(dir)
	if err != nil {
		return err
	}
	run := exec.Command(l.penstock, "run", "--pipeline", "p0", "--api-address", strings.TrimPrefix(s.url, "http://"), "--api-token-file", filepath.Join(dir, "token"))
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "token"), []byte("bench"), 0o600), run.Run(), s.stop()); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, ".penstock", "store.db"))
	if err != nil {
		return err
	}
	_, err = db.Exec(`WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < $1)
		INSERT INTO runs (id, pipeline, state, request_hash, owner_host, owner_pid, started_at, updated_at, report)
		SELECT id || n, pipeline, state, request_hash, owner_host, owner_pid, started_at, updated_at, report FROM copies, (SELECT * FROM runs LIMIT 1)`, storedRuns)
	return errors.Join(err, db.Close())
}

func (s *server) timeOf(path, want string) (string, error) {
	times := make([]float64, 100)
	for i := range times {
		began := time.Now()
		text, err := s.get(path)
		if times[i] = time.Since(began).Seconds() * 1000; err != nil || !strings.Contains(text, want) {
			return "", errors.Join(err, fmt.Errorf("%s gave %.300s", path, text))
		}
	}
	slices.Sort(times)
	return fmt.Sprintf("%.1f ms (at worst %.1f)", times[len(times)/2], times[len(times)-1]), nil
}
