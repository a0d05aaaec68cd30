package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// messages is what a request's body holds.
type messages struct {
	body  []byte
	valid bool
	// repeats says that two calls have one id.
	repeats bool
	// count includes the calls, which are those that are answered. streams says that one wants more than its answer.
	count, calls int
	streams      bool
}

func readMessages(body []byte) (m messages) {
	m.body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !json.Valid(m.body) {
		return m
	}
	var items []json.RawMessage
	ids := map[jsonrpc.ID]bool{}
	batch := json.Unmarshal(m.body, &items) == nil && len(items) > 0
	if !batch {
		items = []json.RawMessage{m.body}
	}
	for _, item := range items[:min(len(items), mostBatched+1)] {
		message, err := jsonrpc.DecodeMessage(item)
		if err != nil {
			return m
		}
		m.count++
		request, _ := message.(*jsonrpc.Request)
		if request == nil || !request.IsCall() {
			continue
		}
		m.repeats, ids[request.ID] = m.repeats || ids[request.ID], true
		var params struct {
			Meta struct{ ProgressToken json.RawMessage } `json:"_meta"`
		}
		_ = json.Unmarshal(request.Params, &params) // the SDK says what is wrong with them
		m.calls, m.streams = m.calls+1, m.streams || params.Meta.ProgressToken != nil || request.Method == "subscriptions/listen"
		if supplyParams(request) && !batch {
			m.body, _ = jsonrpc.EncodeMessage(request) // it has just been decoded
		}
	}
	m.valid = true
	return m
}

const mostBatched = 100

func (m *messages) refusal(more func() bool) (status int, _ *jsonrpc.Error) {
	switch {
	case !m.valid && !json.Valid(m.body):
		return http.StatusBadRequest, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the body is not valid JSON"}
	case !m.valid:
		return http.StatusBadRequest, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the body is not a JSON-RPC 2.0 message"}
	case m.repeats:
		return http.StatusBadRequest, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "two calls of the batch have the same id"}
	case m.count > mostBatched:
		return http.StatusBadRequest, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("a batch may have %d messages", mostBatched)}
	}
	for range m.count - 1 {
		if !more() {
			return http.StatusTooManyRequests, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the batch goes past the rate limit"}
		}
	}
	return 0, nil
}

// supplyParams reports whether it has given empty params to an initialize, which the SDK would refuse without. The request may be nil.
func supplyParams(request *jsonrpc.Request) bool {
	bare := request != nil && request.Method == "initialize" && (len(request.Params) == 0 || string(request.Params) == "null")
	if bare {
		request.Params = json.RawMessage("{}")
	}
	return bare
}
