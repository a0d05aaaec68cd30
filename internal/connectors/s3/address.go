// Package s3 reads and writes objects in Amazon S3, and in the servers that have its API.
package s3

import (
	"cmp"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/penstock-io/penstock/connector"
	"github.com/penstock-io/penstock/fault"
)

// address is the settings that say where the objects are, and who asks for them.
type address struct {
	Bucket       string `json:"bucket" required:"true" address:"true" example:"my-bucket" doc:"The bucket, which must exist."`
	Prefix       string `json:"prefix" address:"true" example:"exports/" doc:"The folder in the bucket that path starts from, and cannot leave."`
	Endpoint     string `json:"endpoint" role:"url" address:"true" example:"http://localhost:9000" formerly:"endpoint_url" doc:"The server's URL. By default Amazon S3."`
	EnvEndpoint  bool   `json:"endpoint_from_env" address:"true" doc:"Without endpoint, use AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL, as login: environment does. Not in an untrusted config."`
	Region       string `json:"region" address:"true" example:"eu-west-1" doc:"By default, what the server says of the bucket."`
	AccessKeyID  string `json:"access_key_id" address:"true" scaffold:"true" example:"${env:AWS_ACCESS_KEY_ID}" doc:"The key to log in with. Without it or login, requests are anonymous."`
	SecretKey    string `json:"secret_access_key" address:"true" secret:"true" scaffold:"true" example:"${secret:AWS_SECRET_ACCESS_KEY}" doc:"That key's secret."`
	SessionToken string `json:"session_token" address:"true" secret:"true" example:"${secret:AWS_SESSION_TOKEN}" doc:"The token that comes with a temporary key."`
	Login        string `json:"login" address:"true" enum:"environment,role" doc:"Logs in as the process does, in place of a key. environment takes the AWS_ variables, then the AWS profile; role takes the role of the pod, container or instance."`
}

const (
	loginEnvironment = "environment"
	loginRole        = "role"
)

// check also ends the prefix with a slash, so that it cannot stand for a neighbour's start.
func (a *address) check(env *connector.Env) (findings fault.List) {
	if err := s3utils.CheckValidBucketName(a.Bucket); err != nil {
		findings = append(findings, fault.New(fault.FieldInvalid, "%s is not a bucket's name", fault.Quote(a.Bucket)).At("bucket").
			Suggest("Give the name alone, of 3 to 63 letters, digits, dots and hyphens. A folder goes in prefix or path."))
	}
	if a.Prefix != "" {
		a.Prefix = strings.TrimSuffix(a.Prefix, "/") + "/"
		if refusal := checkName(a.Prefix); refusal != nil {
			findings = append(findings, refusal.At("prefix"))
		}
	}
	if a.Endpoint != "" {
		server, refusal := parseEndpoint(a.Endpoint)
		if refusal == nil {
			refusal = env.CheckPeer(peerOf(server))
		}
		if refusal != nil {
			findings = append(findings, refusal.At("endpoint"))
		}
	}
	a.EnvEndpoint = a.EnvEndpoint && env.Permit(connector.OwnCredentials) == nil
	if refusal := a.checkLogin(env); refusal != nil {
		findings = append(findings, refusal)
	}
	return findings
}

func (a *address) checkLogin(env *connector.Env) *fault.Error {
	keyed := a.AccessKeyID+a.SecretKey+a.SessionToken != ""
	switch {
	case keyed && a.Login != "":
		return fault.New(fault.FieldInvalid, "login and a key cannot both be given").At("login").Suggest("Remove login, or the key.")
	case keyed && a.AccessKeyID == "":
		return fault.New(fault.FieldRequired, "a secret or token needs its access_key_id").At("access_key_id").Suggest("Add access_key_id.")
	case keyed && a.SecretKey == "":
		return fault.New(fault.FieldRequired, "access_key_id needs its secret_access_key").At("secret_access_key").Suggest("Add secret_access_key.")
	case a.Login != "":
		if refusal := env.Permit(connector.OwnCredentials); refusal != nil {
			return refusal.At("login")
		}
	}
	return nil
}

// parseEndpoint does not quote the text, which may hold a password.
func parseEndpoint(text string) (*url.URL, *fault.Error) {
	server, err := url.Parse(text)
	if err != nil || (server.Scheme != "http" && server.Scheme != "https") || server.Hostname() == "" ||
		server.User != nil || strings.Trim(server.Path, "/")+server.RawQuery+server.Fragment != "" {
		return nil, fault.New(fault.FieldInvalid, "the endpoint must be a URL of a scheme, a host and perhaps a port").
			Suggest("Write it as https://storage.example.com. The bucket and the key have settings of their own.")
	}
	return server, nil
}

func peerOf(server *url.URL) connector.Peer {
	usualPort := map[string]string{"http": "80", "https": "443"}[server.Scheme]
	return connector.Peer{Host: server.Hostname(), Port: cmp.Or(server.Port(), usualPort), Unverified: server.Scheme == "http"}
}

// server fills in what the settings leave out.
func (a *address) server() (endpoint, region string) {
	endpoint, region = a.Endpoint, a.Region
	if a.Login == loginEnvironment || a.EnvEndpoint {
		endpoint = cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
		// Amazon tells a bucket's region, which need not be the user's usual one.
		if endpoint != "" {
			region = cmp.Or(region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
		}
	}
	return cmp.Or(endpoint, "https://s3.amazonaws.com"), region
}

// root is the same for settings whose paths start at the same bucket.
func (a *address) root() string {
	endpoint, _ := a.server()
	return "s3:" + strings.TrimSuffix(endpoint, "/") + "/" + a.Bucket + "/"
}
