package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// A method takes an operation's arguments and gives its envelope. A gRPC status other than OK says that it was not reached.
const (
	grpcService = "/penstock.v1.Penstock/"
	// patienceHeader has a Caller's Patience, as a duration, and attachedHeader is set if it is Attached.
	patienceHeader = "Penstock-Patience"
	attachedHeader = "Penstock-Attached"
)

// Procedure spells the operation's name as gRPC methods are spelt: run_pipeline is RunPipeline.
func Procedure(operation *op.Operation) string {
	name := []byte(grpcService)
	for word := range strings.SplitSeq(operation.Name, "_") {
		name = append(name, strings.ToUpper(word[:1])+word[1:]...)
	}
	return string(name)
}

// jsonCodec passes JSON through as it is, so that no number is rounded.
type jsonCodec struct{}

func (jsonCodec) Name() string { return "json" }

func (jsonCodec) Marshal(message any) ([]byte, error) {
	if text, ours := message.(*json.RawMessage); ours {
		return slices.Clone(*text), nil
	}
	return nil, errors.New("the message is not JSON")
}

func (jsonCodec) Unmarshal(text []byte, message any) error {
	into, ours := message.(*json.RawMessage)
	if !ours {
		return errors.New("the message is not JSON")
	}
	*into = slices.Clone(text)
	return nil
}

func grpcMethod(operation *op.Operation) (string, http.Handler) {
	call := func(ctx context.Context, request *connect.Request[json.RawMessage]) (*connect.Response[json.RawMessage], error) {
		who := caller()
		who.Patience, _ = time.ParseDuration(request.Header().Get(patienceHeader)) // 0 without one
		who.Attached = request.Header().Get(attachedHeader) != ""
		var envelope *op.Envelope
		if arguments, err := op.ParseArguments(*request.Msg); err != nil {
			envelope = op.Failure(err)
		} else {
			envelope = op.Invoke(ctx, operation, who, arguments)
		}
		return connect.NewResponse(new(json.RawMessage(envelope.JSON()))), nil
	}
	return Procedure(operation), connect.NewUnaryHandler(Procedure(operation), call, connect.WithCodec(jsonCodec{}), connect.WithReadMaxBytes(mostBodyBytes))
}

// refuse answers a request that reaches no operation, in the protocol that it came in.
func refuse(w http.ResponseWriter, r *http.Request, err *fault.Error) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		answer(w, op.Failure(err))
		return
	}
	code := connect.CodeUnimplemented
	if err.Code == fault.TrustToken {
		code = connect.CodeUnauthenticated
	}
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(code, err)) // if the client has gone, there is nobody to tell
}
