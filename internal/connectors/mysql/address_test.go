package mysql

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/penstock-io/penstock/connector/connectortest"
	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/mysqltest"
	"github.com/penstock-io/penstock/internal/sqltable/sqltest"
	"github.com/penstock-io/penstock/internal/trust"
)

func TestAURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, url := range []string{
		"u:hunter2@tcp(h:3306)/d", "mysql://u:hunter2/x@h/d", "mysql://u:hunter2#@h/d", "mysql://u:1?hunter2@h/d", "mysql://u:hunter2%zz@h/d", "mysql://:hunter2@h/d",
		"mysql://u:hunter2@/d", "mysql://u@h/d?hunter2=1", "mysql://u@h/d?ssl-mode=hunter2", "mysql://u@h/d?ssl-cert=hunter2",
	} {
		_, err := parseAddress(url, connectortest.NewEnv(t))
		if coded := connectortest.WantCode(t, err, fault.FieldInvalid); strings.Contains(coded.Message+coded.Suggestion, "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

func TestAnUntrustedURLIsScreenedBeforeAnythingIsOpened(t *testing.T) {
	env := connectortest.NewEnv(t)
	env.Screen = &trust.Policy{Remote: true}
	for url, code := range map[string]fault.Code{
		"mysql://u@127.0.0.1/d?ssl-mode=verify_identity": fault.TrustHost, "mysql://u@db.invalid/d": fault.TrustTLS, "mysql://u@db.invalid/d?ssl-mode=verify_ca": fault.TrustTLS,
		"mysql://u@/d?socket=/run/s": fault.TrustCredentials, "mysql://u@db.invalid/d?ssl-mode=VERIFY_IDENTITY&ssl-ca=ca.pem": fault.TrustPath,
	} {
		_, err := parseAddress(url, env)
		connectortest.WantCode(t, err, code)
	}
}

// selfSigned writes a certificate for 127.0.0.1 and its key.
func selfSigned(t *testing.T, name string) (certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	signed, _ := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private) // the server refuses an empty one
	encoded, _ := x509.MarshalPKCS8PrivateKey(private)
	certificate, key = filepath.Join(t.TempDir(), "certificate"), filepath.Join(t.TempDir(), "key")
	for path, block := range map[string]*pem.Block{certificate: {Type: "CERTIFICATE", Bytes: signed}, key: {Type: "PRIVATE KEY", Bytes: encoded}} {
		if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return certificate, key
}

func TestLoggingIn(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, f mysqltest.Flavor) {
		certificate, key := selfSigned(t, "server")
		stranger, _ := selfSigned(t, "stranger")
		server := mysqltest.Own(t, f, append(mysqltest.Logged(f), "--ssl-cert="+certificate, "--ssl-key="+key, "--ssl-ca="+certificate)...)
		d := wrap(t, server.New(t))
		d.Query(plainTable + "create user secure identified by 'hunter2' require ssl; create user certified require x509; grant all on *.* to secure, certified")
		at := fmt.Sprintf("127.0.0.1:%d/%s?", server.Port, d.server.Name)
		for url, want := range map[string]string{
			"secure:hunter2@" + at: "", "secure:hunter2@" + at + "ssl-mode=verify_identity&ssl-ca=" + certificate: "", "secure:hunter2@" + at + "ssl-ca=" + certificate: "",
			"certified@" + at + "ssl-cert=" + certificate + "&ssl-key=" + key:            "",
			"root@/" + d.server.Name + "?socket=" + filepath.Join(server.Home, "socket"): "",
			"secure:hunter2@" + at + "ssl-mode=disabled":                                 "source.denied",
			"secure:hunter3@" + at:                               "source.denied",
			"secure:hunter2@" + at + "ssl-ca=" + stranger:        "certificate",
			"secure:hunter2@" + at + "ssl-mode=verify_identity":  "certificate",
			"secure:hunter2@" + strings.Replace(at, "?", "x", 1): "source.not_found",
		} {
			_, err := d.at("mysql://" + url).TryRead(tableT)
			if err == nil && want == "" {
				continue
			} else if err == nil || want == "" {
				t.Errorf("%s gave %v", url, err)
			} else if said := fmt.Sprintf("%+v", *fault.From(err, "")); !strings.Contains(said, want) || strings.Contains(said, "hunter") || strings.Contains(said, "secure") {
				t.Errorf("%s gave %s", url, said)
			}
		}
		d.at("mariadb://secure:hunter2@"+at).mirrored("do 0").resync().after("insert into t values (1, 'a')", `t insert {"id":1,"v":"a"}`)
	})
}

func TestAnotherKindOfServerIsToldApart(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	for _, greeting := range []string{"SSH-2.0-OpenSSH\r\n", "\x12\x00\x00\x00\x0a8\x00" + "1234" + "12345678" + "\x00\x00\x02" + "\x00"} {
		go func() {
			if near, err := listener.Accept(); err == nil {
				_, _ = near.Write([]byte(greeting))
				_ = near.Close()
			}
		}()
		source := connectortest.Build(t, Source(), connectortest.NewEnv(t), `{"table":"t","url":"mysql://u@`+listener.Addr().String()+`/d"}`)
		_, err := connectortest.Read(t.Context(), source)
		sqltest.WantError(t, err, fault.SourceUnreachable)
	}
}
