package mcp

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/penstock-io/penstock/internal/op"
)

func answerError(w http.ResponseWriter, status int, request []byte, refusal *jsonrpc.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(errorReply(request, refusal.Code, refusal.Message)) // if the client has gone, there is nobody to tell
}

// rpcErrors turns the SDK's refusals in plain text into JSON-RPC errors, which clients can read.
type rpcErrors struct {
	http.ResponseWriter
	request []byte
	// refusing says that the status has been held back, since it depends on the text.
	refusing bool
}

func (w *rpcErrors) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *rpcErrors) WriteHeader(status int) {
	if w.refusing = status == http.StatusBadRequest && strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain"); !w.refusing {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *rpcErrors) Write(text []byte) (int, error) {
	if !w.refusing {
		return w.ResponseWriter.Write(text)
	}
	status, refusal := http.StatusBadRequest, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: strings.TrimSpace(string(text))}
	// Clients take a 400 for a broken connection, and some try methods that a server need not have.
	if strings.HasPrefix(refusal.Message, "JSON RPC not handled") {
		status, refusal.Code = http.StatusOK, jsonrpc.CodeMethodNotFound
	}
	answerError(w.ResponseWriter, status, w.request, refusal)
	return len(text), nil
}

// errorReply answers under the message's id, if it has a usable one.
func errorReply(message json.RawMessage, code int64, text string) json.RawMessage {
	reply := struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}{Version: "2.0", Error: jsonrpc.Error{Code: code, Message: text}}
	var sent struct{ ID json.RawMessage }
	if json.Unmarshal(message, &sent) == nil && bytes.IndexAny(sent.ID, `"-0123456789`) == 0 {
		reply.ID = sent.ID
	}
	return op.Marshal(reply)
}
