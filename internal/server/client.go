package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"

	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/access"
	"github.com/penstock-io/penstock/internal/op"
)

// Client calls a server's operations over gRPC.
type Client struct {
	address, base string
	// token is asked at each call, since the server may start after its client.
	token func() (string, error)
	http  *http.Client
}

// ClientFiles names what a client needs for TLS beyond the system's signers. Any may be "".
type ClientFiles struct{ CA, Cert, Key string }

// NewClient does not connect. It uses TLS unless the address is on loopback, and there if it starts with https:// or a file is named.
func NewClient(address string, files ClientFiles, token func() (string, error)) (*Client, error) {
	rest, secure := strings.CutPrefix(address, "https://")
	rest, plain := strings.CutPrefix(strings.TrimSuffix(rest, "/"), "http://")
	host, port, err := net.SplitHostPort(rest)
	if err != nil || port == "" || strings.ContainsAny(rest, "/@?# ") {
		return nil, fault.New(fault.InvalidArgument, "--api-address takes HOST:PORT").Suggest("For example: --api-address 127.0.0.1:8080")
	}
	if host == "" {
		host = "localhost"
	}
	ip, _ := netip.ParseAddr(host)
	loopback := host == "localhost" || ip.IsLoopback()
	if plain && !loopback {
		return nil, fault.New(fault.InvalidArgument, "the token is not sent to another machine without TLS").Suggest("Leave http:// out of --api-address.")
	}
	const dialTime, pingAfter = 10 * time.Second, 30 * time.Second
	transport := &http.Transport{
		Protocols: &http.Protocols{}, DialContext: (&net.Dialer{Timeout: dialTime}).DialContext, TLSHandshakeTimeout: dialTime,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter},
	}
	c := &Client{address: net.JoinHostPort(host, port), token: token, http: &http.Client{Transport: transport}}
	if loopback && !secure && files == (ClientFiles{}) {
		c.base = "http://" + c.address
		transport.Protocols.SetUnencryptedHTTP2(true)
		return c, nil
	}
	c.base = "https://" + c.address
	if (files.Cert == "") != (files.Key == "") {
		return nil, fault.New(fault.InvalidArgument, "a client certificate needs both --api-cert and --api-key")
	} else if files.Cert != "" {
		certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fault.New(fault.InvalidArgument, "--api-cert and --api-key must name a certificate and its key: %w", err)
		}
		transport.TLSClientConfig.Certificates = []tls.Certificate{certificate}
	}
	if transport.Protocols.SetHTTP2(true); files.CA != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if text, _ := os.ReadFile(files.CA); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, fault.New(fault.InvalidArgument, "--api-ca-file %s is not a PEM certificate that can be read", fault.Quote(files.CA))
		}
	}
	return c, nil
}

// Needed reports whether a call needs anything of a server.
func Needed(operation *op.Operation, arguments *setting.Value) bool {
	return operation.Route != "" && (!operation.Offline || arguments.Get("pipeline") != nil)
}

// Invoke is an op.Invoker.
func (c *Client) Invoke(ctx context.Context, operation *op.Operation, caller op.Caller, arguments *setting.Value) *op.Envelope {
	if refusal := operation.Authorize(caller); refusal != nil {
		return op.Failure(refusal)
	}
	envelope, err := c.call(ctx, operation, caller, arguments)
	if err != nil {
		return op.Failure(err)
	}
	return envelope
}

func (c *Client) call(ctx context.Context, operation *op.Operation, caller op.Caller, arguments *setting.Value) (*op.Envelope, error) {
	if !isText(arguments) {
		return nil, fault.New(fault.InvalidArgument, "the arguments are not UTF-8").Suggest("Save the pipeline file as UTF-8.")
	}
	request := connect.NewRequest(new(json.RawMessage(arguments.JSON())))
	if len(*request.Msg) > mostBodyBytes {
		return nil, tooLarge()
	}
	// Without a token the call is still made, since a server that is not there is the likelier cause.
	token, tokenErr := c.token()
	request.Header().Set("Authorization", "Bearer "+token)
	if request.Header().Set(patienceHeader, caller.Patience.String()); caller.Attached {
		request.Header().Set(attachedHeader, "true")
	}
	if caller.Remote || caller.Role != access.Admin {
		request.Header().Set(forHeader, url.QueryEscape(string(op.Marshal(caller.Principal))))
	}
	client := connect.NewClient[json.RawMessage, json.RawMessage](c.http, c.base+procedure(operation), connect.WithGRPC(), connect.WithCodec(jsonCodec{}), connect.WithReadMaxBytes(mostBodyBytes))
	response, err := client.CallUnary(ctx, request)
	var envelope op.Envelope
	if err == nil {
		err = json.Unmarshal(*response.Msg, &envelope)
	}
	switch unknown := connect.CodeOf(err) == connect.CodeUnauthenticated; {
	case err == nil:
		return &envelope, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case unknown && tokenErr != nil:
		return nil, tokenErr
	case unknown:
		return nil, fault.New(fault.TrustToken, "the server at %s does not know the token", c.address).Suggest("Name the file of its token with --api-token-file.")
	}
	if failure, ok := errors.AsType[*connect.Error](err); ok && op.IsRefusal(fault.Code(failure.Meta().Get(codeHeader))) {
		return nil, fault.New(fault.Code(failure.Meta().Get(codeHeader)), "%s", failure.Message())
	} else if ok && failure.Unwrap() != nil {
		err = failure.Unwrap()
	}
	advice := "Check that penstock serve listens there; one with TLS on loopback needs https:// in --api-address, and one with --tls-client-ca needs --api-cert. A change that it had received may have been made."
	if _, unknown := errors.AsType[*tls.CertificateVerificationError](err); unknown {
		advice = "Name the certificate's signer with --api-ca-file, and the server by a name that the certificate has."
	}
	return nil, fault.New(fault.Unavailable, "no answer from a server at %s: %v", c.address, err).Suggest("%s", advice)
}

// isText reports whether JSON can carry a value without changing it.
func isText(v *setting.Value) bool {
	return utf8.ValidString(v.Text) && !slices.ContainsFunc(v.Items, func(item *setting.Value) bool { return !isText(item) }) &&
		!slices.ContainsFunc(v.Entries, func(entry setting.Entry) bool { return !utf8.ValidString(entry.Key) || !isText(entry.Value) })
}
