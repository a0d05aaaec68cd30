// Package kafka reads and writes the topics of Apache Kafka, and of the servers that have its protocol.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/connector/setting"
	"github.com/penstock-io/penstock/fault"
)

// address is the settings that say where the cluster is, and who asks.
type address struct {
	Brokers    []string `json:"brokers" required:"true" address:"true" example:"[\"localhost:9092\"]" formerly:"servers,bootstrap_servers,bootstrap.servers,addresses" doc:"Some of the cluster's brokers, as host:port. They name the others."`
	TLS        bool     `json:"tls" address:"true" doc:"Connect with TLS. The four settings that follow imply it."`
	CACert     string   `json:"ca_cert" address:"true" example:"${file:ca.pem}" doc:"The authorities to trust for the brokers, in PEM, in place of the system's. The registry may have one of either."`
	ClientCert string   `json:"client_cert" address:"true" example:"${file:client.pem}" doc:"The certificate to log in with, in PEM."`
	ClientKey  string   `json:"client_key" address:"true" secret:"true" example:"${file:client.key}" doc:"That certificate's key, in PEM and not encrypted."`
	SkipVerify bool     `json:"insecure_skip_verify" address:"true" doc:"Accept any certificate from the brokers."`
	SASL       string   `json:"sasl" address:"true" enum:"plain,scram-sha-256,scram-sha-512" formerly:"sasl_mechanism,saslMechanism" doc:"How to log in with username and password."`
	Username   string   `json:"username" address:"true" example:"penstock" formerly:"sasl_username,saslUsername" doc:"The name to log in with."`
	Password   string   `json:"password" address:"true" secret:"true" example:"${secret:KAFKA_PASSWORD}" formerly:"sasl_password,saslPassword" doc:"That name's password."`
	ClientID   string   `json:"client_id" address:"true" default:"penstock" maxbytes:"256" doc:"The name in the brokers' logs and quotas."`
	Patience   string   `json:"timeout" plain:"true" default:"1m" formerly:"delivery_timeout,deliveryTimeout" doc:"How long the brokers may take over a request, or over a few megabytes of messages, before the run tries again."`
	Registry   string   `json:"schema_registry" role:"url" address:"true" example:"http://localhost:8081" formerly:"schema_registry_url" doc:"For Avro: the URL of a registry with Confluent's API. A login goes in it, as https://name:${secret:NAME}@host."`
}

// site is an address that has been checked.
type site struct {
	address
	side
	env      *connector.Env
	seeds    []string
	patience time.Duration
	// tls is nil for plain text, and registry without that setting.
	tls      *tls.Config
	registry *registry
}

func newSite(a address, env *connector.Env, side side) (*site, fault.List) {
	s := &site{address: a, side: side, env: env}
	var findings fault.List
	s.patience = setting.Duration("timeout", a.Patience, 100*time.Millisecond, &findings)
	note := func(refusal *fault.Error) {
		if refusal != nil {
			findings = append(findings, refusal)
		}
	}
	note(s.checkTLS())
	note(s.checkLogin())
	if len(a.Brokers) == 0 {
		note(fault.New(fault.FieldRequired, "brokers is empty").At("brokers").Suggest("Name a broker, such as localhost:9092."))
	}
	for i, entry := range a.Brokers {
		// Kafka's own tools, and so variables, have them in one text.
		for broker := range strings.SplitSeq(entry, ",") {
			if refusal := s.addSeed(strings.TrimSpace(broker)); refusal != nil {
				note(refusal.At("brokers", strconv.Itoa(i)))
			}
		}
	}
	if a.Registry != "" {
		var refusal *fault.Error
		s.registry, refusal = newRegistry(s)
		note(refusal)
	}
	return s, findings
}

// addSeed does not quote the text, which may hold a password.
func (s *site) addSeed(broker string) *fault.Error {
	host, port, err := net.SplitHostPort(broker)
	if err != nil && !strings.Contains(broker, ":") {
		host, port, err = broker, "9092", nil
	}
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil || host == "" || strings.ContainsAny(host, "/@ ") {
		return fault.New(fault.FieldInvalid, "a broker must be a host and a port").Suggest("Write it as in localhost:9092, without a scheme. Set tls and sasl for those.")
	}
	s.seeds = append(s.seeds, net.JoinHostPort(host, port))
	return s.env.CheckPeer(connector.Peer{Host: host, Port: port, Unverified: s.unverified()})
}

func (s *site) unverified() bool { return s.tls == nil || s.SkipVerify }

func (s *site) checkTLS() *fault.Error {
	if !s.TLS && !s.SkipVerify && s.CACert+s.ClientCert+s.ClientKey == "" {
		return nil
	}
	s.tls = &tls.Config{InsecureSkipVerify: s.SkipVerify}
	if s.CACert != "" {
		if s.tls.RootCAs = x509.NewCertPool(); !s.tls.RootCAs.AppendCertsFromPEM([]byte(s.CACert)) {
			return fault.New(fault.FieldInvalid, "ca_cert holds no certificate in PEM").At("ca_cert").Suggest("Give the text, not the path: ${file:ca.pem}.")
		}
	}
	if s.ClientCert+s.ClientKey == "" {
		return nil
	} else if s.ClientCert == "" || s.ClientKey == "" {
		missing := "client_key"
		if s.ClientCert == "" {
			missing = "client_cert"
		}
		return fault.New(fault.FieldRequired, "client_cert and client_key go together").At(missing).Suggest("Add %s.", missing)
	}
	pair, err := tls.X509KeyPair([]byte(s.ClientCert), []byte(s.ClientKey))
	if err != nil {
		// The library's words may quote the key. A certificate that is yet to be resolved takes the blame, which is then dropped.
		blamed := "client_cert"
		if strings.Contains(s.ClientCert, "-----BEGIN") {
			blamed = "client_key"
		}
		return fault.New(fault.FieldInvalid, "client_cert and client_key are not a certificate and its key, in PEM").At(blamed).
			Suggest("Give the text of each, not the path: ${file:client.key}. The key must not be encrypted.")
	}
	s.tls.Certificates = []tls.Certificate{pair}
	return nil
}

func (s *site) checkLogin() *fault.Error {
	switch {
	case s.SASL == "" && s.Username+s.Password != "":
		return fault.New(fault.FieldRequired, "username and password need sasl, which says how they are sent").At("sasl").Suggest("Set sasl to plain, scram-sha-256 or scram-sha-512.")
	case s.SASL != "" && s.Username == "":
		return fault.New(fault.FieldRequired, "sasl needs a username").At("username").Suggest("Add username.")
	case s.SASL != "" && s.Password == "":
		return fault.New(fault.FieldRequired, "sasl needs a password").At("password").Suggest("Add password.")
	}
	return nil
}

func (s *site) mechanism() sasl.Mechanism {
	switch login := (scram.Auth{User: s.Username, Pass: s.Password}); s.SASL {
	case "scram-sha-256":
		return login.AsSha256Mechanism()
	case "scram-sha-512":
		return login.AsSha512Mechanism()
	}
	return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism()
}

// dial screens the brokers that the cluster names as it does those in the settings.
func (s *site) dial(ctx context.Context, network, broker string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	dial := s.env.Dial
	if s.unverified() {
		dial = s.env.DialUnverified
	}
	conn, err := dial(ctx, network, broker)
	if err != nil || s.tls == nil {
		return conn, err
	}
	config := s.tls.Clone()
	config.ServerName, _, _ = net.SplitHostPort(broker) // it has been dialled
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close() // it was never used
		return nil, handshakeError{err}
	}
	return secured, nil
}

// connect does no I/O. The cluster must be closed.
func (s *site) connect(more ...kgo.Opt) (*cluster, error) {
	options := []kgo.Opt{kgo.SeedBrokers(s.seeds...), kgo.Dialer(s.dial), kgo.ClientID(cmp.Or(s.ClientID, "penstock")), kgo.DisableClientMetrics(),
		kgo.RetryBackoffFn(pause), kgo.RequestRetries(mostTries), kgo.RetryTimeout(s.patience),
		kgo.RequestTimeoutOverhead(min(max(s.patience, time.Second), 15*time.Minute)), kgo.MetadataMinAge(100 * time.Millisecond), kgo.BrokerMaxReadBytes(1 << 30)}
	if s.SASL != "" {
		options = append(options, kgo.SASL(s.mechanism()))
	}
	client, err := kgo.NewClient(append(options, more...)...)
	if err != nil {
		return nil, fault.New(fault.FieldInvalid, "the settings make no client: %v", err)
	}
	return &cluster{site: s, Client: client}, nil
}
