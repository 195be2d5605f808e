package config

import (
	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
)

// The values of kafka.mechanism.
const (
	Plain       = "plain"
	ScramSHA256 = "scram-sha-256"
	ScramSHA512 = "scram-sha-512"
	OAuthBearer = "oauthbearer"
	AWSMSKIAM   = "aws-msk-iam"
)

// TLS names the files that a connection is secured with. All are PEM.
type TLS struct {
	CAFile   string `key:"ca_file"`
	CertFile string `key:"cert_file"`
	KeyFile  string `key:"key_file"`
}

// Files returns the file names in the form that package tlsfiles takes.
func (t TLS) Files() tlsfiles.Files { return tlsfiles.Files(t) }

// KafkaTLS is like [TLS], with an explicit switch, since a broker's address has no scheme that could ask for TLS.
type KafkaTLS struct {
	// Enabled is nil when not given. Use [Kafka.UsesTLS] to learn whether TLS is on.
	Enabled  *bool  `key:"enabled"`
	CAFile   string `key:"ca_file"`
	CertFile string `key:"cert_file"`
	KeyFile  string `key:"key_file"`
}

// Files returns the file names in the form that package tlsfiles takes.
func (t KafkaTLS) Files() tlsfiles.Files {
	return tlsfiles.Files{CAFile: t.CAFile, CertFile: t.CertFile, KeyFile: t.KeyFile}
}

// OAuth says where tokens for Kafka come from, by the client credentials grant.
type OAuth struct {
	TokenURL     string `key:"token_url"`
	ClientID     Secret `key:"client_id"`
	ClientSecret Secret `key:"client_secret"`
	Scope        string `key:"scope"`
	Audience     string `key:"audience"`
	// Extensions are each NAME=VALUE, and go to Kafka with the token.
	Extensions []string `key:"extensions"`
	TLS        TLS      `key:"tls"`
}

// UsesTLS reports whether TLS is enabled, explicitly or by keys that need it.
func (k Kafka) UsesTLS() bool {
	return k.TLS.Enabled != nil && *k.TLS.Enabled || k.TLS.Files() != tlsfiles.Files{} || k.Mechanism == AWSMSKIAM
}
