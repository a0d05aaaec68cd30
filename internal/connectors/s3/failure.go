package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/penstock-io/penstock/fault"
)

// side holds the codes of a source's failures, or of a sink's.
type side struct{ unreachable, denied, notFound, failed fault.Code }

var (
	sourceSide = side{fault.SourceUnreachable, fault.SourceDenied, fault.SourceNotFound, fault.SourceFailed}
	sinkSide   = side{fault.SinkUnreachable, fault.SinkDenied, fault.SinkFailed, fault.SinkFailed}
)

// reworded keeps a cause without its words, which name the host, the bucket or the account.
type reworded struct {
	text  string
	cause error
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.cause }

func answerIn(err error) minio.ErrorResponse {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer
}

func isMissing(err error) bool { return answerIn(err).Code == minio.NoSuchKey }

// isOutdated reports whether a request's condition did not hold, or lost to another request.
func isOutdated(err error) bool {
	answer := answerIn(err)
	return answer.Code == minio.PreconditionFailed || answer.Code == "ConditionalRequestConflict" || answer.Code == minio.NoSuchKey
}

// errCutShort stands for an answer that began well and did not end so.
var errCutShort = errors.New("the server's answer was cut short")

// failure codes the error of a request, whose verb and name say what it was for.
func (b *bucket) failure(ctx context.Context, verb, name string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	} else if refusal, coded := errors.AsType[*fault.Error](err); coded {
		return new(*refusal).At("endpoint")
	}
	v := b.judgeAnswer(answerIn(err))
	if answerIn(err).Code == "" {
		v = b.judgeSilence(err)
	}
	// Where the bucket or the login is at fault, one of the sink's own names would only distract.
	if home, _, own := strings.Cut("/"+name, "/"+ownFolder+"/"); own && (v.setting == "bucket" || v.code == b.denied) {
		name = strings.TrimPrefix(home, "/")
	}
	coded := fault.New(v.code, "cannot %s %s: %w", verb, cmp.Or(name, "the bucket"), reworded{v.reason, err}).At(v.setting)
	if v.advice != "" {
		coded.Suggest("%s", v.advice)
	}
	return coded
}

type verdict struct {
	code                    fault.Code
	setting, reason, advice string
}

func (b *bucket) judgeAnswer(answer minio.ErrorResponse) verdict {
	switch answer.Code {
	case minio.NoSuchBucket:
		return verdict{b.notFound, "bucket", "the bucket does not exist", "Check its name and the endpoint, or create it."}
	case minio.NoSuchKey:
		return verdict{b.notFound, "path", "it does not exist", "Check the path."}
	case "InvalidAccessKeyId":
		return verdict{b.denied, "access_key_id", "the server does not know the key", "Check the key's id and the endpoint. A temporary key needs its session token."}
	case "SignatureDoesNotMatch":
		return verdict{b.denied, "secret_access_key", "the secret is not the key's", "Check the secret access key."}
	case "ExpiredToken", "InvalidToken", "InvalidTokenId":
		return verdict{b.denied, "session_token", "the session token is not valid, or no longer", "Get a new one. A role's is renewed by itself."}
	case "RequestTimeTooSkewed":
		return verdict{b.denied, "endpoint", "this machine's clock is too far from the server's", "Set the clock."}
	case "XMinioStorageFull":
		return verdict{b.unreachable, "endpoint", "the server has no space left", "Check that the server's disk has room."}
	case "IncompleteBody": // MinIO's word for a disk that fills during an upload
		return verdict{b.failed, "endpoint", "the server did not store all of it", "Check that the server's disk has room, and that no proxy cuts uploads short. Then run again."}
	case "InvalidObjectState":
		return verdict{b.failed, "path", "it is archived", "Restore it, or leave it out of the path."}
	case minio.AuthorizationHeaderMalformed, minio.InvalidRegion, "PermanentRedirect":
		return verdict{b.denied, "region", "the bucket is in another region", "Set region to " + cmp.Or(answer.Region, "the bucket's") + ", or leave it out."}
	case minio.NotImplemented:
		return verdict{b.failed, "endpoint", "the server does not support the request", "If it has no conditional writes, set conditional_writes to false on the sink."}
	}
	switch status := answer.StatusCode; {
	case (status == http.StatusForbidden || answer.Code == minio.AccessDenied) && b.anonymous():
		return verdict{b.denied, "bucket", "access is denied, and there is no key to log in with", "Set access_key_id and secret_access_key, or login. With login: environment, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."}
	case status == http.StatusForbidden || answer.Code == minio.AccessDenied:
		return verdict{b.denied, "bucket", "access is denied", "A source needs s3:ListBucket and s3:GetObject, and a sink also s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload."}
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || answer.Code == "RequestTimeout" || answer.Code == minio.InternalError || answer.Code == "SlowDown":
		return verdict{b.unreachable, "endpoint", "the server answered " + fault.Cut(answer.Code, 60), ""}
	}
	return verdict{b.failed, "path", "the server answered " + fault.Cut(answer.Code, 60) + ": " + fault.Quote(answer.Message), "Check the path, and that the endpoint is that of an S3 API."}
}

func (b *bucket) judgeSilence(err error) verdict {
	if _, is := errors.AsType[noLogin](err); is {
		return verdict{b.denied, "login", "the role's keys could not be had", "Check that the pod, container or instance has a role."}
	} else if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return verdict{b.denied, "endpoint", "the server's certificate cannot be verified", "Check the host's name, or name its authority's certificate in SSL_CERT_FILE."}
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		return verdict{b.failed, "endpoint", "the server does not speak TLS", "Check the port, or write http:// if that is meant."}
	} else if _, is := errors.AsType[*net.DNSError](err); is {
		return verdict{b.unreachable, "endpoint", "the host's name cannot be resolved", ""}
	} else if broken, is := errors.AsType[*net.OpError](err); is {
		return verdict{b.unreachable, "endpoint", broken.Err.Error(), ""}
	} else if _, is := errors.AsType[*url.Error](err); is || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errCutShort) {
		return verdict{b.unreachable, "endpoint", "the connection broke or timed out", ""}
	}
	return verdict{b.failed, "endpoint", err.Error(), "Check that the endpoint is that of an S3 API."}
}
