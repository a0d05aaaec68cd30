package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// A method takes an operation's arguments and gives its envelope. A gRPC status other than OK says that it was not reached.
const (
	grpcService = "/penstock.v1.Penstock/"
	// patienceHeader has a Caller's Patience, as a duration, and attachedHeader is set if it is Attached.
	patienceHeader = "Penstock-Patience"
	attachedHeader = "Penstock-Attached"
	// forHeader has the principal, as escaped JSON, whose call a front door is passing on. It can only take rights away.
	forHeader = "Penstock-For"
)

// procedure spells the operation's name as gRPC methods are spelt: run_pipeline is RunPipeline.
func procedure(operation *op.Operation) string {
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

func grpcMethod(invoke op.Invoker, operation *op.Operation) (string, http.Handler) {
	call := func(ctx context.Context, request *connect.Request[json.RawMessage]) (*connect.Response[json.RawMessage], error) {
		who := callerOf(ctx)
		who.Patience, _ = time.ParseDuration(request.Header().Get(patienceHeader)) // 0 without one
		who.Attached = request.Header().Get(attachedHeader) != ""
		if text := request.Header().Get(forHeader); text != "" {
			who.Principal = actingFor(who.Principal, text)
		}
		envelope := invoke.WithJSON(ctx, operation, who, *request.Msg)
		return connect.NewResponse(new(json.RawMessage(envelope.JSON()))), nil
	}
	return procedure(operation), connect.NewUnaryHandler(procedure(operation), call, connect.WithCodec(jsonCodec{}), connect.WithReadMaxBytes(mostBodyBytes))
}

// actingFor leaves no rights at all if the header cannot be read.
func actingFor(own access.Principal, header string) access.Principal {
	var other access.Principal
	text, _ := url.QueryUnescape(header)
	if json.Unmarshal([]byte(text), &other) != nil {
		other = access.Principal{}
	}
	own.Grant, own.For = own.Within(other.Grant), fault.Cut(other.Name, 128)
	return own
}
