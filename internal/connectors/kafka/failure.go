package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-io/penstock/fault"
)

// side holds the codes of a source's failures, or of a sink's.
type side struct{ unreachable, denied, failed fault.Code }

var (
	sourceSide = side{fault.SourceUnreachable, fault.SourceDenied, fault.SourceFailed}
	sinkSide   = side{fault.SinkUnreachable, fault.SinkDenied, fault.SinkFailed}
)

// mostTries outlasts the election of a leader. What takes longer is for the run to retry.
const mostTries = 8

func pause(failures int) time.Duration {
	return min(10*time.Millisecond<<min(failures, 8), time.Second)
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retrying repeats a request for as long as the cluster says that it may yet succeed.
func retrying(ctx context.Context, request func() error) error {
	for failures := 1; ; failures++ {
		if err := request(); !kerr.IsRetriable(err) || failures == mostTries || sleep(ctx, pause(failures)) != nil {
			return err
		}
	}
}

// handshakeError is a failure to start TLS. It does not unwrap, so that the client does not try it again.
type handshakeError struct{ cause error }

func (handshakeError) Error() string { return "the TLS handshake failed" }

// reworded keeps a cause without its words, which name hosts or logins.
type reworded struct {
	text  string
	cause error
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }

type verdict struct {
	code                    fault.Code
	setting, reason, advice string
}

// failure codes the error of a request, which was made to do this.
func (s *site) failure(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	} else if refusal, coded := errors.AsType[*fault.Error](err); coded {
		if refusal = new(*refusal); refusal.Code == fault.TrustHost || refusal.Code == fault.TrustTLS {
			refusal.At("brokers")
		}
		return refusal
	}
	v := s.judgeSilence(err)
	if answer, answered := errors.AsType[*kerr.Error](err); answered {
		v = s.judgeAnswer(answer)
	}
	return v.explain(doing, err)
}

func (v verdict) explain(doing string, cause error) *fault.Error {
	coded := fault.New(v.code, "cannot %s: %w", doing, reworded{v.reason, cause}).At(v.setting)
	coded.Suggestion = v.advice
	return coded
}

func (s *site) judgeAnswer(answer *kerr.Error) verdict {
	switch answer {
	case kerr.SaslAuthenticationFailed:
		return verdict{s.denied, "password", "the broker refused the login", "Check username, password and sasl."}
	case kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
		return verdict{s.denied, "sasl", "the broker does not take this kind of login", "Check sasl and the port."}
	case kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return verdict{s.denied, "topic", "the login may not do that to the topic", "A source needs Read on its topics. A sink needs Write on them, Read and Write on positions_topic, and Create for those that are missing."}
	case kerr.GroupAuthorizationFailed:
		return verdict{s.denied, "group", "the login may not use the group", "Grant it Read on the group, or set group to one that it has."}
	case kerr.TransactionalIDAuthorizationFailed:
		return verdict{s.denied, "transactional_prefix", "the login may not use the transactional id", "Grant it Write on the transactional ids that start with transactional_prefix."}
	case kerr.InvalidTransactionTimeout:
		return verdict{fault.FieldInvalid, "transaction_timeout", "transaction_timeout is past the brokers' transaction.max.timeout.ms", "Lower the one, or raise the other."}
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return verdict{s.failed, "max_message_bytes", "the broker refused a message for its size", "Set max_message_bytes to what the broker takes, so that such a row is refused by itself."}
	case kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.InvalidConfig, kerr.PolicyViolation:
		return verdict{s.failed, "topic", "the broker answered " + answer.Message, "Check partitions, replication_factor and topic_config, or create the topic yourself."}
	}
	if answer.Retriable {
		return verdict{s.unreachable, "brokers", "the broker answered " + answer.Message, ""}
	}
	return verdict{s.failed, "brokers", "the broker answered " + answer.Message + ": " + answer.Description, ""}
}

func (s *site) judgeSilence(err error) verdict {
	if shake, is := errors.AsType[handshakeError](err); is {
		if err = shake.cause; errors.Is(err, io.EOF) {
			return verdict{s.unreachable, "tls", "the broker hung up in the TLS handshake", "Check that this port has TLS."}
		}
	}
	broken, _ := errors.AsType[*net.OpError](err)
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return verdict{s.denied, "ca_cert", "the server's certificate cannot be verified", "Check the host's name, or give its authority's certificate as ca_cert."}
	} else if _, is := errors.AsType[tls.RecordHeaderError](err); is {
		return verdict{s.failed, "tls", "the server does not speak TLS", "Check the port."}
	} else if _, is := errors.AsType[*net.DNSError](err); is {
		return verdict{s.unreachable, "brokers", "a host's name cannot be resolved", "Check the address, and that the brokers' advertised.listeners can be reached from here."}
	} else if broken != nil && broken.Op == "remote error" {
		return verdict{s.denied, "client_cert", "the server refused the connection: " + broken.Err.Error(), "Check client_cert and client_key."}
	} else if broken != nil && broken.Op == "dial" {
		return verdict{s.unreachable, "brokers", broken.Err.Error(), "Check the address, and that the brokers' advertised.listeners can be reached from here."}
	} else if _, is := errors.AsType[*kgo.ErrFirstReadEOF](err); is {
		return verdict{s.unreachable, "brokers", "the broker hung up at once", "Check whether this port needs tls or sasl, and the login."}
	}
	return verdict{s.unreachable, "brokers", "the connection broke or timed out", "Check that the broker is up, whether its port needs tls or sasl, and the login."}
}

// ofStream blames the stream for a coded error.
func ofStream(err error, stream string) error {
	if coded, is := errors.AsType[*fault.Error](err); is && coded.Stream == "" {
		coded.Stream = stream
	}
	return err
}
