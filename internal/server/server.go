// Package server offers the registry's operations on one port, as REST and as gRPC, and has the client for the latter.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/op"
)

// mostBodyBytes bounds a request.
const mostBodyBytes = 4 << 20

// Options says where to listen, and how.
type Options struct {
	Address, CertFile, KeyFile string
	// Plaintext allows an address off loopback without TLS.
	Plaintext bool
}

// Listener is a port that has been taken.
type Listener struct {
	net.Listener
	tls *tls.Config
}

// Listen refuses to take tokens in the clear from other machines, unless it is told to.
func Listen(options Options) (*Listener, error) {
	l := &Listener{}
	if options.CertFile != "" || options.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			return nil, fault.New(fault.InvalidArgument, "--tls-cert and --tls-key must name a certificate and its key: %w", err)
		}
		l.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	address, err := net.ResolveTCPAddr("tcp", options.Address)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "--listen takes HOST:PORT: %w", err)
	}
	if !address.IP.IsLoopback() && l.tls == nil && !options.Plaintext {
		return nil, fault.New(fault.InvalidArgument, "%s is open to other machines, and without TLS the token would travel in the clear", options.Address).
			Suggest("Give --tls-cert and --tls-key or, behind a proxy that ends TLS, --allow-plaintext.")
	}
	if l.Listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, fault.New(fault.Unavailable, "cannot listen: %w", err).Suggest("Stop what has that port, or give --listen another.")
	}
	return l, nil
}

// Handler answers all of a server's routes. Only those for its health need no token.
func Handler(service op.Service, token, version string) http.Handler {
	registry, guarded := service.Registry(), http.NewServeMux()
	for _, operation := range registry.Operations {
		if operation.Route != "" {
			addRoutes(guarded, operation)
			guarded.Handle(grpcMethod(operation))
		}
	}
	description := op.Marshal(describe(registry, version))
	guarded.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, description) })
	guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, fault.New(fault.NotFound, "there is no route %s %s", r.Method, fault.Quote(r.URL.Path)).Suggest("/openapi.json lists the routes."))
	})

	open := http.NewServeMux()
	open.Handle("/", authenticate(token, guarded))
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, []byte(`{"ok":true}`)) })
	open.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		// Anyone may ask, so the cause is not told.
		if service.Ready(r.Context()) != nil {
			writeJSON(w, http.StatusServiceUnavailable, []byte(`{"ok":false}`))
			return
		}
		writeJSON(w, http.StatusOK, []byte(`{"ok":true}`))
	})
	return open
}

// Serve answers until ctx ends. It then gives the calls under way a moment, and ends those that are waiting for something.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	const grace, lastWords = 2 * time.Second, 3 * time.Second
	calls, endCalls := context.WithCancelCause(context.WithoutCancel(ctx))
	defer endCalls(op.ErrStopping)
	server := &http.Server{
		Handler: handler, TLSConfig: l.tls, Protocols: &http.Protocols{}, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 120 * time.Second,
		BaseContext: func(net.Listener) context.Context { return calls }, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	failed := make(chan error, 1)
	go func() {
		if l.tls != nil {
			failed <- server.ServeTLS(l.Listener, "", "")
		} else {
			failed <- server.Serve(l.Listener)
		}
	}()
	slog.Info("serving", "address", l.Addr().String(), "tls", l.tls != nil)
	select {
	case err := <-failed:
		return fault.New(fault.Unavailable, "cannot serve: %w", err)
	case <-ctx.Done():
	}
	slog.Info("stopping")
	defer time.AfterFunc(grace, func() { endCalls(op.ErrStopping) }).Stop()
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace+lastWords)
	defer cancel()
	if err := server.Shutdown(closing); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}

// caller is whoever has the token. Its configs are untrusted, and by default it does not wait for a run.
func caller() op.Caller { return op.Caller{MayWrite: true, Remote: true} }
