package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/format/connect"
)

// An Avro message starts with a zero and its schema's id.
const frameBytes = 5

func frame(id int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(id)) }

func unframe(payload []byte) (id int, body []byte, framed bool) {
	if len(payload) < frameBytes || payload[0] != 0 {
		return 0, nil, false
	}
	return int(binary.BigEndian.Uint32(payload[1:])), payload[frameBytes:], true
}

// registry is a site's. Several goroutines use it at once.
type registry struct {
	site *site
	// open is put off, since loading the system's certificates is I/O.
	open func() (*sr.Client, *http.Transport)

	mu    sync.Mutex
	known map[int]lookedUp
}

type lookedUp struct {
	schema  *connect.Avro
	problem *fault.Error
}

// newRegistry does not quote the URL, which may hold a password.
func newRegistry(s *site) (*registry, *fault.Error) {
	server, err := url.Parse(s.Registry)
	if err != nil || (server.Scheme != "http" && server.Scheme != "https") || server.Hostname() == "" || server.RawQuery+server.Fragment != "" {
		return nil, fault.New(fault.FieldInvalid, "schema_registry is not an http or https URL without a query").At("schema_registry").
			Suggest("Write it as in https://host:8081. Percent-encode a password in it, or take that from ${secret:NAME}.")
	}
	plain := server.Scheme == "http"
	usualPort := "443"
	if plain {
		usualPort = "80"
	}
	if refusal := s.env.CheckPeer(connector.Peer{Host: server.Hostname(), Port: cmp.Or(server.Port(), usualPort), Unverified: plain}); refusal != nil {
		return nil, refusal.At("schema_registry")
	}
	var options []sr.ClientOpt
	if password, given := server.User.Password(); given {
		s.env.Hide(password, base64.StdEncoding.EncodeToString([]byte(server.User.Username()+":"+password)))
		options, server.User = append(options, sr.BasicAuth(server.User.Username(), password)), nil
	}
	return &registry{site: s, known: map[int]lookedUp{}, open: sync.OnceValues(func() (*sr.Client, *http.Transport) {
		transport := s.env.HTTPTransport()
		if plain {
			transport.DialContext = s.env.DialUnverified
		} else if s.tls != nil {
			roots, _ := x509.SystemCertPool() // ca_cert may be all that is needed
			transport.TLSClientConfig = &tls.Config{RootCAs: cmp.Or(roots, x509.NewCertPool()), Certificates: s.tls.Certificates}
			transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(s.CACert))
		}
		web := &http.Client{Transport: transport, Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		client, _ := sr.NewClient(append(options, sr.URLs(server.String()), sr.HTTPClient(web), sr.UserAgent("penstock"))...) // it has a URL
		return client, transport
	})}, nil
}

func (r *registry) client() *sr.Client {
	client, _ := r.open()
	return client
}

// release closes its connections and forgets the ids that could not be used. It may be nil.
func (r *registry) release() {
	if r == nil {
		return
	}
	_, transport := r.open()
	transport.CloseIdleConnections()
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.known)
}

// schema's error is about the data if the registry has answered that the id is of no use.
func (r *registry) schema(ctx context.Context, id int) (*connect.Avro, *fault.Error) {
	const mostKnown = 1000
	r.mu.Lock()
	defer r.mu.Unlock()
	found, known := r.known[id]
	if !known {
		var texts []string
		schema, err := r.client().SchemaByID(ctx, id)
		if err == nil {
			texts, err = r.withReferences(ctx, schema, map[sr.SchemaReference]bool{})
		}
		switch {
		case isUnknown(err):
			found.problem = fault.New(fault.DataMalformed, "the registry has no schema with the id %d, or lacks one that it refers to", id).
				Suggest("Check that schema_registry is the one that the producer uses, and that this is Avro.")
		case err != nil:
			return nil, r.failure(ctx, fmt.Sprintf("get the schema %d", id), err)
		case schema.Type != sr.TypeAvro:
			found.problem = fault.New(fault.DataUnsupported, "the schema %d is %s, not Avro", id, schema.Type).Suggest("Read the topic with format: raw.")
		default:
			found.schema, found.problem = connect.ParseAvro(texts...)
		}
		if len(r.known) == mostKnown {
			clear(r.known)
		}
		r.known[id] = found
	}
	if found.problem != nil {
		return nil, new(*found.problem)
	}
	return found.schema, nil
}

// isUnknown tells a registry that lacks a subject or a schema from a server that lacks the route.
func isUnknown(err error) bool {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	return answered && answer.ErrorCode/100 == http.StatusNotFound
}

// withReferences returns a schema's text after those of the schemas that it refers to.
func (r *registry) withReferences(ctx context.Context, schema sr.Schema, seen map[sr.SchemaReference]bool) (texts []string, _ error) {
	const most = 1000
	for _, reference := range schema.References {
		if reference.Name = ""; seen[reference] || len(seen) == most {
			continue
		}
		seen[reference] = true
		referred, err := r.client().SchemaByVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return nil, err
		}
		earlier, err := r.withReferences(ctx, referred.Schema, seen)
		if err != nil {
			return nil, err
		}
		texts = append(texts, earlier...)
	}
	return append(texts, schema.Schema), nil
}

// register returns the schema's id. A rehearsal only asks whether the subject would take it.
func (r *registry) register(ctx context.Context, subject, text string, rehearsal bool) (id int, err error) {
	const latest = -1
	compatible := true
	if rehearsal {
		var result sr.CheckCompatibilityResult
		result, err = r.client().CheckCompatibility(ctx, subject, latest, sr.Schema{Schema: text})
		compatible = result.Is || err != nil
	} else {
		id, err = r.client().RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
	}
	switch answer, _ := errors.AsType[*sr.ResponseError](err); {
	case !compatible || (answer != nil && answer.StatusCode == http.StatusConflict):
		return 0, fault.New(fault.SinkDrift, "the rows' schema is not compatible with the earlier ones of the subject %s", subject).At("schema_registry").
			Suggest("Cast the columns to their earlier types, change the subject's compatibility, or write to another topic.")
	case err == nil || (rehearsal && isUnknown(err)):
		return id, nil
	}
	return 0, r.failure(ctx, "register the schema of "+subject, err)
}

func (r *registry) check(ctx context.Context) connector.Check {
	defer r.release()
	// Every registry answers this, and soon.
	_, err := r.client().SchemaByID(ctx, math.MaxInt32)
	if err != nil && !isUnknown(err) {
		return connector.Check{Name: "schema registry", Problem: r.failure(ctx, "reach the schema registry", err)}
	}
	return connector.Check{Name: "schema registry", Passed: "it answers"}
}

// failure does not repeat what the server says, which may be the request.
func (r *registry) failure(ctx context.Context, doing string, err error) *fault.Error {
	if ctx.Err() != nil {
		return fault.From(ctx.Err(), fault.Cancelled).At("schema_registry")
	} else if refusal, coded := errors.AsType[*fault.Error](err); coded {
		return new(*refusal).At("schema_registry")
	}
	v := verdict{code: r.site.failed, reason: "the answer is not a registry's", advice: "Check schema_registry."}
	if answer, answered := errors.AsType[*sr.ResponseError](err); answered {
		switch v.reason = fmt.Sprint("the registry answered ", cmp.Or(answer.ErrorCode, answer.StatusCode)); {
		case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
			v.code, v.advice = r.site.denied, "Check the login in schema_registry, and its rights."
		case answer.StatusCode >= http.StatusInternalServerError || answer.StatusCode == http.StatusTooManyRequests:
			v.code = r.site.unreachable
		}
	} else if _, silent := errors.AsType[*url.Error](err); silent {
		if v = r.site.judgeSilence(err); v.code == r.site.unreachable {
			v.advice = "Check schema_registry, and that the registry is up."
		}
	}
	v.setting = "schema_registry"
	return v.explain(doing, err)
}
