package server

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

func answer(w http.ResponseWriter, envelope *op.Envelope) {
	status := http.StatusOK
	if envelope.Error != nil {
		if status = statusOf(envelope.Error.Code); envelope.Error.Code == fault.RunQueueFull {
			w.Header().Set("Retry-After", "5")
		}
	}
	writeJSON(w, status, envelope.JSON())
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(append(slices.Clip(body), '\n')) // if the client has gone, there is nobody to tell
}

var statuses = map[fault.Code]int{
	fault.TrustToken: http.StatusUnauthorized, fault.NotFound: http.StatusNotFound, fault.ConfigTooLarge: http.StatusRequestEntityTooLarge,
	fault.PlanStale: http.StatusConflict, fault.RepairStale: http.StatusConflict, fault.PlanDeployed: http.StatusConflict, fault.RunActive: http.StatusConflict,
	fault.RunQueueFull: http.StatusTooManyRequests, fault.TrustLockedOut: http.StatusTooManyRequests, fault.TrustRate: http.StatusTooManyRequests,
	fault.ChangeDecided: http.StatusConflict, fault.ChangeExpired: http.StatusConflict, fault.Internal: http.StatusInternalServerError,
	fault.Unavailable: http.StatusServiceUnavailable, fault.StoreFailed: http.StatusServiceUnavailable,
}

// statusOf keeps 5xx for the server's own faults, since clients and proxies repeat such requests.
func statusOf(code fault.Code) int {
	switch {
	case statuses[code] != 0:
		return statuses[code]
	case op.IsRefusal(code):
		return http.StatusForbidden
	case code.Describe().Exit == fault.ExitInvalid:
		return http.StatusBadRequest
	}
	return http.StatusUnprocessableEntity
}

// refuse answers a request that reaches no operation, in the protocol that it came in.
func refuse(w http.ResponseWriter, r *http.Request, err *fault.Error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		answer(w, op.Failure(err))
		return
	}
	code := cmp.Or(grpcCodes[err.Code], connect.CodeUnimplemented)
	w.Header().Set(codeHeader, string(err.Code))
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(code, err)) // if the client has gone, there is nobody to tell
}

// codeHeader has Penstock's own code for a status other than OK.
const codeHeader = "Penstock-Code"

var grpcCodes = map[fault.Code]connect.Code{
	fault.TrustToken: connect.CodeUnauthenticated, fault.TrustOrigin: connect.CodePermissionDenied,
	fault.TrustLockedOut: connect.CodeResourceExhausted, fault.TrustRate: connect.CodeResourceExhausted,
}
