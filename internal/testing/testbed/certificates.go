package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificates are the PEM files of a new authority and of one certificate
// that it signed. That is valid for localhost and 127.0.0.1, as a server's and
// as a client's.
type Certificates struct {
	CAFile, CertFile, KeyFile string

	roots *x509.CertPool
	pair  tls.Certificate
}

// NewCertificates generates the files in a temporary directory.
func NewCertificates(tb testing.TB) *Certificates {
	tb.Helper()
	authority := issue(tb, &x509.Certificate{
		Subject: pkix.Name{CommonName: "testbed authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	pair := issue(tb, &x509.Certificate{
		Subject:  pkix.Name{CommonName: "localhost"},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, &authority)
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	must(tb, err)

	dir := tb.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		must(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	return &Certificates{
		CAFile:   write("ca.pem", "CERTIFICATE", authority.Leaf.Raw),
		CertFile: write("cert.pem", "CERTIFICATE", pair.Leaf.Raw),
		KeyFile:  write("key.pem", "PRIVATE KEY", key),
		roots:    roots,
		pair:     pair,
	}
}

// ClientConfig trusts the authority, and offers the certificate to a server
// that asks for one.
func (c *Certificates) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: c.roots, Certificates: []tls.Certificate{c.pair}, MinVersion: tls.VersionTLS12}
}

// issue signs a certificate for a new key, with that key if signer is nil.
func issue(tb testing.TB, template *x509.Certificate, signer *tls.Certificate) tls.Certificate {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	must(tb, err)
	leaf, err := x509.ParseCertificate(der)
	must(tb, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
