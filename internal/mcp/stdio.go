package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/penstock-io/penstock/internal/op"
)

// MaxLineBytes is the longest message. A longer one is answered with an error and skipped.
const MaxLineBytes = 16 << 20

// ServeStdio serves one client until its input ends and every call has been answered, or until ctx ends.
//
// It does not use the SDK's own transport, which ends the connection at a
// malformed line and drops the replies that are in flight when the input ends.
func ServeStdio(ctx context.Context, server *sdk.Server, in io.Reader, out io.Writer) error {
	c := &connection{out: out, incoming: make(chan jsonrpc.Message), closed: make(chan struct{}), awaited: map[jsonrpc.ID]*exchange{}}
	go c.receive(bufio.NewReaderSize(in, 64<<10))
	// Ending the input makes the SDK cancel the calls that it would otherwise wait for.
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	if err := server.Run(context.WithoutCancel(ctx), c); err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		return err
	}
	return nil
}

type connection struct {
	incoming chan jsonrpc.Message
	closed   chan struct{}
	closing  sync.Once
	// unanswered counts the calls that must be answered before the connection ends.
	unanswered sync.WaitGroup

	mu      sync.Mutex
	out     io.Writer
	awaited map[jsonrpc.ID]*exchange
}

// exchange is one line's calls, whose replies go back on one line.
type exchange struct {
	batch   bool
	waiting int
	replies []json.RawMessage
}

func (x *exchange) refuse(message json.RawMessage, code int64, text string) {
	x.replies = append(x.replies, errorReply(message, code, text))
}

func (c *connection) Connect(context.Context) (sdk.Connection, error) { return c, nil }

func (c *connection) SessionID() string { return "" }

func (c *connection) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return nil
}

func (c *connection) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-c.incoming:
		return message, nil
	case <-c.closed:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *connection) receive(in *bufio.Reader) {
	defer func() { _ = c.Close() }()
	for {
		line, tooLong, err := readLine(in)
		for _, message := range c.admit(line, tooLong) {
			select {
			case c.incoming <- message:
			case <-c.closed:
				return
			}
		}
		if err != nil {
			c.unanswered.Wait()
			return
		}
	}
}

func readLine(in *bufio.Reader) (line []byte, tooLong bool, err error) {
	for {
		piece, err := in.ReadSlice('\n')
		if tooLong = tooLong || len(line)+len(piece) > MaxLineBytes; !tooLong {
			line = append(line, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))), tooLong, err
		}
	}
}

// admit returns the line's messages for the SDK, and answers those that are malformed itself.
func (c *connection) admit(line []byte, tooLong bool) (messages []jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := &exchange{}
	var items []json.RawMessage
	switch {
	case tooLong:
		x.refuse(nil, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is longer than %d bytes", MaxLineBytes))
	case len(line) == 0:
	case !json.Valid(line):
		x.refuse(nil, jsonrpc.CodeParseError, "the line is not valid JSON; send one JSON-RPC message on each line")
	case json.Unmarshal(line, &items) == nil && len(items) > 0:
		x.batch = true
	default:
		items = []json.RawMessage{line}
	}
	for _, item := range items {
		message, err := jsonrpc.DecodeMessage(item)
		request, _ := message.(*jsonrpc.Request)
		switch {
		case err != nil:
			x.refuse(item, jsonrpc.CodeInvalidRequest, "this is not a JSON-RPC 2.0 message: "+err.Error())
			continue
		// A subscription is answered only when it is cancelled, so it is not waited for.
		case request == nil || !request.IsCall() || request.Method == "subscriptions/listen":
		case c.awaited[request.ID] != nil:
			x.refuse(nil, jsonrpc.CodeInvalidRequest, "a call with this id has not been answered yet")
			continue
		default:
			c.awaited[request.ID] = x
			x.waiting++
			c.unanswered.Add(1)
		}
		supplyParams(request)
		messages = append(messages, message)
	}
	_ = c.flush(x) // a broken output also fails the SDK's next write, which ends the session
	return messages
}

func (c *connection) Write(_ context.Context, message jsonrpc.Message) error {
	encoded, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	x := &exchange{}
	if response, ok := message.(*jsonrpc.Response); ok && c.awaited[response.ID] != nil {
		x = c.awaited[response.ID]
		x.waiting--
		delete(c.awaited, response.ID)
		defer c.unanswered.Done()
	}
	x.replies = append(x.replies, encoded)
	return c.flush(x)
}

func (c *connection) flush(x *exchange) error {
	if x.waiting > 0 || len(x.replies) == 0 {
		return nil
	}
	line := x.replies[0]
	if x.batch {
		line = op.Marshal(x.replies)
	}
	_, err := c.out.Write(append(line, '\n'))
	return err
}
