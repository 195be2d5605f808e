// Package tlsfiles secures connections with TLS, from files that can be replaced at any time, and says which side has
// refused a handshake.
//
// It is not a promised API; only package connector is.
package tlsfiles

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/tailrace-cdc/tailrace/decode/change"
)

// Files are in PEM. Without a CAFile the system's roots are trusted.
type Files struct {
	CAFile, CertFile, KeyFile string
}

// Peer is a server, with the names that messages use for it.
type Peer struct {
	Name       string // such as "the database"
	AddressKey string // such as "target.url"
	TLSKey     string // such as "target.tls"
	Files      Files
}

// Source returns the source database as a peer.
func Source(files Files) Peer {
	return Peer{Name: "the source database", AddressKey: "source.url", TLSKey: "source.tls", Files: files}
}

// Database returns the target as a peer.
func Database(files Files) Peer {
	return Peer{Name: "the database", AddressKey: "target.url", TLSKey: "target.tls", Files: files}
}

// Registry returns the schema registry as a peer.
func Registry(files Files) Peer {
	return Peer{Name: "the schema registry", AddressKey: "schema_registry.url", TLSKey: "schema_registry.tls", Files: files}
}

// contents are what the files held at one moment.
type contents struct {
	ca, cert, key string
}

// HasFiles reports whether any file is named.
func (p Peer) HasFiles() bool { return p.Files != Files{} }

// Load reads the files as they are now. Its error is a blocking fault.
func (p Peer) Load() (*tls.Config, error) {
	read, err := p.read()
	if err != nil {
		return nil, err
	}
	return p.parse(read)
}

func (p Peer) read() (read contents, err error) {
	read.ca, err = p.readFile("ca_file", p.Files.CAFile)
	if err != nil {
		return read, err
	}
	read.cert, err = p.readFile("cert_file", p.Files.CertFile)
	if err != nil {
		return read, err
	}
	read.key, err = p.readFile("key_file", p.Files.KeyFile)
	return read, err
}

func (p Peer) readFile(key, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		// The path is left out, since a user may have written the private key itself there.
		return "", change.Blocking(fmt.Sprintf("%s.%s cannot be read: %v", p.TLSKey, key, errors.Unwrap(err)),
			"give the path of a file that this user may read")
	}
	return string(bytes.TrimPrefix(content, []byte("\uFEFF"))), nil
}

func (p Peer) parse(read contents) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if p.Files.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(read.ca)) {
			return nil, change.Blocking(p.TLSKey+".ca_file holds no certificate in PEM", "convert it, if it is in JKS, PKCS #12 or DER")
		}
	}
	if p.Files.CertFile != "" {
		certificate, err := tls.X509KeyPair([]byte(read.cert), []byte(read.key))
		if err != nil {
			return nil, change.Blocking(fmt.Sprintf("%s.cert_file and key_file are not usable: %v", p.TLSKey, err),
				"give a certificate and its own key, both in PEM, and the key not encrypted")
		}
		// It is shown even to a server that names other authorities, whose log then says what is wrong with it.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}
	return config, nil
}

// Explain turns the error of a handshake that a retry would not fix into a blocking fault, and returns others as they are.
func (p Peer) Explain(err error) error {
	if remedy, cause := p.distrust(err); cause != nil {
		return change.Blocking(fmt.Sprintf("Tailrace refuses the certificate of %s: %v", p.Name, cause), remedy)
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil { // only a first record has a Conn
		return change.Blocking(p.Name+" does not speak TLS on this port", "name its TLS port in "+p.AddressKey+", or connect without TLS")
	}
	alert, ok := errors.AsType[*net.OpError](err)
	if !ok || alert.Op != "remote error" {
		return err
	}
	// crypto/tls tells alerts apart only by their text.
	switch text := alert.Err.Error(); text {
	case "tls: internal error", "tls: bad record MAC":
		return err
	case "tls: protocol version not supported":
		return change.Blocking(fmt.Sprintf("%s refuses the connection (%s)", p.Name, text), "let it speak TLS 1.2 or newer")
	case "tls: certificate required":
		return change.Blocking(p.Name+" wants a client certificate", "set "+p.TLSKey+".cert_file and key_file")
	default:
		return change.Blocking(fmt.Sprintf("%s refuses Tailrace's certificate, or the lack of one (%s)", p.Name, text),
			"see that "+p.TLSKey+".cert_file is set, has not expired, "+
				"holds any intermediate certificates, and is from an authority that the server trusts")
	}
}

// distrust returns why we have refused the server's certificate, if we have.
func (p Peer) distrust(err error) (remedy string, cause error) {
	if wrongHost, ok := errors.AsType[x509.HostnameError](err); ok {
		return "reach it by a name that its certificate has (see " + p.AddressKey + "), or give it a certificate for this one", wrongHost
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return "renew the server's certificate, and check this machine's clock", invalid
	}
	remedy = "put the authority that signed it in " + p.TLSKey + ".ca_file"
	if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return remedy, unknown
	}
	if other, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return remedy, other.Err
	}
	return "", nil
}
