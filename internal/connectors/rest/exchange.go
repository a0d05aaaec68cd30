package rest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-io/penstock/fault"
)

const (
	longestPause = time.Minute
	// briefWait is how long a caller who is only looking is kept waiting.
	briefWait = 15 * time.Second
)

// call is one request, however often it is made.
type call struct {
	// label names it in messages, as in "page 3 of orders".
	label   string
	method  string
	address *url.URL
	headers http.Header
	body    []byte
	// limit is how much of the response is read.
	limit int64
	// hasty says that someone is waiting for the outcome.
	hasty bool
	warn  func(*fault.Error)
	// keyed says that it has an idempotency key, and unsettled that the server may be at work on an earlier try.
	keyed, unsettled bool
}

// reply is the response after any redirects.
type reply struct {
	status  int
	headers http.Header
	body    []byte
	// cut says that the body was past the limit.
	cut bool
	// address is the one that answered, and foreign says that it was given no credentials.
	address *url.URL
	foreign bool
}

func (r *reply) ok() bool { return r.status/100 == 2 }

func passes(status int) bool {
	return slices.Contains([]int{http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, status)
}

// exchange makes the call until it has a reply that another try would not change.
func (e *endpoint) exchange(ctx context.Context, c *call) (*reply, error) {
	retries, patience := e.retries, e.maxWait
	if c.hasty {
		retries, patience = min(retries, 1), min(patience, briefWait)
	}
	var refusedToken string
	for pause := e.retryWait; ; {
		if err := e.awaitTurn(ctx, c, &patience); err != nil {
			return nil, err
		}
		r, token, err := e.attempt(ctx, c, refusedToken)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failure, told := e.passing(c, r, err)
		c.unsettled = c.unsettled || (failure != nil && (r == nil || err != nil || r.status >= http.StatusInternalServerError))
		switch {
		case failure == nil && r.status == http.StatusUnauthorized && token != "" && refusedToken == "" && !r.foreign:
			refusedToken = token
			continue
		case failure == nil:
			return r, nil
		case !failure.Code.Transient():
			return nil, failure
		case told > 0:
			e.holdBack(max(told, e.retryWait))
		case retries == 0 && r != nil && r.status == http.StatusConflict:
			return nil, e.answered(e.side.failed, c, r).At("timeout").
				Suggest("An earlier try got no answer, and the server may have stored it or still be at work on it. Run again, which sends the same key, or raise timeout.")
		case retries == 0:
			return nil, failure
		default:
			if err := sleep(ctx, pause+rand.N(pause/4+1)); err != nil {
				return nil, err
			}
			retries, pause = retries-1, min(2*pause, longestPause)
		}
		if r != nil {
			refusedToken = "" // the new token was taken, and may expire in its turn
		}
	}
}

// passing returns why the attempt gave no final reply, and the wait that the server asked for.
func (e *endpoint) passing(c *call, r *reply, err error) (_ *fault.Error, told time.Duration) {
	if refusal, is := errors.AsType[*noToken](err); is {
		if refusal.response != nil && passes(refusal.response.StatusCode) {
			return fault.New(e.side.unreachable, "%s: the token endpoint answered %s", c.label, statusText(refusal.response.StatusCode)), retryAfter(refusal.response.Header)
		}
		return e.tokenRefused(refusal), 0
	} else if err != nil {
		return e.broken(c, err), 0
	}
	// Some servers answer 403 when a quota is used up, and 409 to a key whose first request has not ended.
	if told = retryAfter(r.headers); passes(r.status) || (r.status == http.StatusForbidden && told > 0) || (r.status == http.StatusConflict && c.keyed && c.unsettled) {
		return e.answered(e.side.unreachable, c, r).Suggest("Run again later. If it keeps happening, lower rate or raise retries."), told
	}
	return nil, 0
}

// retryAfter reads a date against the server's own clock. It is not positive if no wait is asked for.
func retryAfter(headers http.Header) time.Duration {
	const longest = 10 * 365 * 24 * 60 * 60
	text := headers.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longest) * float64(time.Second))
	} else if at, err := http.ParseTime(text); err == nil {
		return at.Sub(serverTime(headers))
	}
	return 0
}

func serverTime(headers http.Header) time.Time {
	if at, err := http.ParseTime(headers.Get("Date")); err == nil {
		return at
	}
	return time.Now()
}

func (l *line) holdBack(wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(wait); until.After(l.notBefore) {
		l.notBefore = until
	}
}

func (e *endpoint) awaitTurn(ctx context.Context, c *call, patience *time.Duration) error {
	e.mu.Lock()
	wait := time.Until(e.notBefore)
	e.mu.Unlock()
	if wait > 0 {
		shown := (wait + time.Second - 1).Truncate(time.Second)
		if *patience -= wait; *patience < 0 {
			return fault.New(e.side.busy, "%s: the server asks for a wait of %s, which would pass the limit", c.label, shown).
				Suggest("Try again then. A run waits up to max_wait, and a lower rate may avoid it.")
		}
		e.showWait(c, fault.New(fault.RunRetried, "%s: waiting %s, as the server asks", c.label, shown).Suggest("A lower rate may avoid it."))
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
	return sleep(ctx, e.limiter.Reserve().Delay())
}

// showWait leaves room for other warnings, of which a run keeps only so many.
func (e *endpoint) showWait(c *call, wait *fault.Error) {
	const mostWarned = 20
	if e.waits.Add(1) <= mostWarned {
		c.warn(wait)
	}
	if e.env.Log != nil {
		_, _ = fmt.Fprintln(e.env.Log, wait.Message) // a log that fails stops no run
	}
}

func sleep(ctx context.Context, length time.Duration) error {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
