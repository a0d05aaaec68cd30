//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	apiPageRows = 500
	apiDelay    = 20 * time.Millisecond
)

// slowAPI takes as long to serve a page as to take one, and counts the rows that it is sent.
func slowAPI(pages int, taken *atomic.Int64) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(apiDelay)
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body) // what is missing shows in the count
			taken.Add(int64(bytes.Count(body, []byte(`"id"`))))
			return
		}
		page, _ := strconv.Atoi(r.URL.Query().Get("page"))
		var rows [][]byte
		for i := 0; i < apiPageRows && page <= pages; i++ {
			rows = append(rows, fmt.Appendf(nil, `{"id":%d,"name":"row %[1]d","active":true}`, page*apiPageRows+i))
		}
		_, _ = fmt.Fprintf(w, "[%s]", bytes.Join(rows, []byte(",")))
	}))
}

// relay races Penstock against a client that sends each page on, unparsed, before it fetches the next.
func (l *lab) relay(int) (own, peer outcome, err error) {
	var taken atomic.Int64
	pages := max(l.rows/10_000, 1)
	api := slowAPI(pages, &taken)
	defer api.Close()
	began := time.Now()
	for page := 1; page <= pages && err == nil; page++ {
		var rows []byte
		if rows, err = exchange(http.MethodGet, fmt.Sprint(api.URL, "?page=", page), nil); err == nil {
			_, err = exchange(http.MethodPost, api.URL, rows)
		}
	}
	if peer.seconds = time.Since(began).Seconds(); err != nil {
		return own, peer, err
	}
	config := fmt.Sprintf("{name: relay, source: {type: rest, url: %q, pagination: {type: page}}, sink: {type: http, url: %[1]q, batch_size: %d}}", api.URL, apiPageRows)
	if own, err = l.shell("echo " + quote(config) + " > relay.yaml && exec " + quote(l.penstock) + " run relay.yaml"); err == nil && taken.Load() != int64(2*pages*apiPageRows) {
		err = fmt.Errorf("the two sides sent %d rows", taken.Load())
	}
	return own, peer, err
}

func exchange(method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}
