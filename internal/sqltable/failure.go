package sqltable

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// How the failures of a database server are told.

// End is the codes by which one end of a pipeline reports each kind of failure.
type End struct{ Unreachable, Denied, Missing, Busy, Failed fault.Code }

// The ends.
var (
	Reading = End{fault.SourceUnreachable, fault.SourceDenied, fault.SourceNotFound, fault.SourceBusy, fault.SourceFailed}
	Writing = End{fault.SinkUnreachable, fault.SinkDenied, fault.SinkUnreachable, fault.SinkConflict, fault.SinkFailed}
)

// Settled reports whether err needs no explaining, and if so returns what to tell.
func Settled(ctx context.Context, err error) (done bool, told error) {
	if err == nil {
		return true, nil
	}
	if ctx.Err() != nil {
		return true, ctx.Err()
	}
	if resend, ok := errors.AsType[connector.Resend](err); ok {
		return true, resend
	}
	if coded, ok := errors.AsType[*fault.Error](err); ok {
		return true, coded
	}
	return false, err
}

// Innermost is the last cause of an error. The layers above it name the server's address.
func Innermost(err error) error {
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		return Innermost(several.Unwrap()[len(several.Unwrap())-1])
	}
	if inner := errors.Unwrap(err); inner != nil {
		return Innermost(inner)
	}
	return err
}

// Withhold takes the parts of an address out of text.
func Withhold(text string, parts ...string) string {
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	for _, part := range parts {
		if word, err := regexp.Compile(`(^|\W)` + regexp.QuoteMeta(part) + `($|\W)`); err == nil && part != "" {
			text = word.ReplaceAllString(text, "$1…$2")
		}
	}
	return text
}

// URLsServer is what AboutURL says of a refused peer.
const URLsServer = "the url's server is refused"

// AboutURL blames a refusal on the setting url. Verifying is the parameter that has the server's certificate verified.
func AboutURL(what string, refusal *fault.Error, verifying string) *fault.Error {
	placed := fault.New(refusal.Code, "%s: %s", what, refusal.Message).At("url").Suggest("%s", refusal.Suggestion)
	if refusal.Code == fault.TrustTLS {
		placed.Suggestion += " " + verifying + " in the url verifies it."
	}
	return placed
}

// LoggedIn is the checks of a connection that was made.
func LoggedIn(server string) []connector.Check {
	return []connector.Check{{Name: "reachable", Passed: "the server answers"}, {Name: "login", Passed: server + " takes the login"}}
}

// NotLoggedIn is those of one that was not, though the server may have answered.
func (e End) NotLoggedIn(err error, answered bool) []connector.Check {
	checks := LoggedIn("")
	if !answered {
		checks = checks[:1]
	}
	last := &checks[len(checks)-1]
	last.Passed, last.Problem = "", fault.From(err, e.Unreachable)
	return checks
}

// NeedsRoom is the suggestion for the errors by which a database tells of a full disk, which it does not always name.
const NeedsRoom = "Check that the disk of the database, and that of its temporary files, has room. Then run again."
