// Package s3test starts a real MinIO server on a loopback port, for tests and benchmarks.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/penstock-io/penstock/internal/testtool/daemon"
)

// The server's one login.
const (
	AccessKey = "penstock-test"
	SecretKey = "not-a-real-secret-4417"
)

// Server is a running MinIO.
type Server struct {
	// Host has the port too.
	Host   string
	Client *minio.Core

	daemon    *daemon.Daemon
	transport *http.Transport
}

// Start starts the minio on PATH, with an empty disk.
func Start() (*Server, error) {
	port, err := daemon.FreePort()
	if err != nil {
		return nil, err
	}
	s := &Server{Host: fmt.Sprint("127.0.0.1:", port), transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	s.Client, err = minio.NewCore(s.Host, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", Transport: s.transport})
	if err != nil {
		return nil, err
	}
	if s.daemon, err = daemon.New("s3", "KILL"); err != nil {
		return nil, err
	}
	// It would otherwise look for a newer release, and refuse the system's own disk.
	s.daemon.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.daemon.Home, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on",
		"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey}
	if err := s.daemon.Launch([]string{"minio", "server", "--quiet", "--address", s.Host, "data"}, s.ready); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Server) ready(context.Context) error {
	reply, err := (&http.Client{Transport: s.transport, Timeout: 5 * time.Second}).Get(s.URL() + "/minio/health/cluster")
	if err != nil {
		return err
	}
	if err := reply.Body.Close(); err != nil || reply.StatusCode == http.StatusOK {
		return err
	}
	return fmt.Errorf("its health is %s", reply.Status)
}

// URL is the server's endpoint.
func (s *Server) URL() string { return "http://" + s.Host }

// Environment is the variables by which a program finds the server and logs in.
func (s *Server) Environment() []string {
	return []string{"AWS_ENDPOINT_URL_S3=" + s.URL(), "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_REGION=us-east-1"}
}

// ForDuckDB is the SQL after which a duckdb -unsigned reads s3:// URLs from the server.
func (s *Server) ForDuckDB() string {
	return fmt.Sprintf("set autoinstall_known_extensions = false; load httpfs; set s3_endpoint = '%s'; set s3_use_ssl = false; set s3_url_style = 'path'; "+
		"set s3_access_key_id = '%s'; set s3_secret_access_key = '%s'; ", s.Host, AccessKey, SecretKey)
}

// Stop ends the server and removes its objects.
func (s *Server) Stop() error {
	s.transport.CloseIdleConnections()
	return s.daemon.Stop()
}
