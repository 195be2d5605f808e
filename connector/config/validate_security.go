package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

func (t TLS) validate(r *mistakes, prefix string) {
	r.require(prefix+"key_file", (t.CertFile == "") == (t.KeyFile == ""), "cert_file and key_file go together; give both or neither")
}

func (k *Kafka) validateSecurity(r *mistakes) {
	TLS(k.TLS.Files()).validate(r, "kafka.tls.")
	r.require("kafka.tls.enabled", k.TLS.Enabled == nil || *k.TLS.Enabled == k.UsesTLS(),
		"is false, but the files under kafka.tls, and aws-msk-iam, need TLS; remove one or the other")
	if r.failed["kafka.mechanism"] {
		return // which other keys are needed is not known
	}
	if slices.Contains([]string{Plain, ScramSHA256, ScramSHA512}, k.Mechanism) {
		r.require("kafka.username", k.Username.IsSet(), "required with this kafka.mechanism; give the user's name")
		r.require("kafka.password", k.Password.IsSet(), "required with this kafka.mechanism; write one such as ${file:/run/secrets/kafka}")
	} else {
		r.require("kafka.mechanism", !k.Username.IsSet() && !k.Password.IsSet(),
			"must be plain, scram-sha-256 or scram-sha-512 for kafka.username and password to have any effect")
	}
	if o := k.OAuth; k.Mechanism == OAuthBearer {
		o.validate(r)
	} else {
		isUnset := o.TokenURL+o.Scope+o.Audience == "" && !o.ClientID.IsSet() && !o.ClientSecret.IsSet() &&
			o.Extensions == nil && o.TLS == TLS{}
		r.require("kafka.mechanism", isUnset,
			"must be oauthbearer for kafka.oauth to have any effect")
	}
}

// saslExtension is the grammar of RFC 7628, section 3.1.
var saslExtension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func (o OAuth) validate(r *mistakes) {
	address, err := url.Parse(o.TokenURL)
	usable := err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != "" && address.User == nil
	r.require("kafka.oauth.token_url", usable,
		"oauthbearer needs the token endpoint's address, with no password in it; "+
			"write one such as https://login.example.com/oauth2/token")
	r.require("kafka.oauth.token_url", o.TLS == TLS{} || usable && address.Scheme == "https",
		"must start with https:// for kafka.oauth.tls to have any effect")
	r.require("kafka.oauth.client_id", o.ClientID.IsSet(), "required with oauthbearer; give the client's id at the token endpoint")
	r.require("kafka.oauth.client_secret", o.ClientSecret.IsSet(), "required with oauthbearer; write one such as ${file:/run/secrets/oauth}")
	for _, extension := range o.Extensions {
		r.require("kafka.oauth.extensions", saslExtension.MatchString(extension) && !strings.HasPrefix(extension, "auth="),
			"write each as NAME=VALUE, with a name of letters only that is not auth")
	}
	o.TLS.validate(r, "kafka.oauth.tls.")
}

func (t *Target) validateTLS(r *mistakes) {
	text, _ := t.URL.Reveal() // a read error has been reported already
	scheme, _, _ := strings.Cut(text, "://")
	t.TLS.validateWith(r, "target", text)
	r.require("target.url", t.TLS == TLS{} || !t.IsClickHouse() || strings.HasSuffix(scheme, "s"),
		"must start with clickhouses:// or https:// for target.tls to have any effect")
}

// validateWith refuses a database's URL that conflicts with the TLS keys of its section, so that neither is silently ignored.
func (t TLS) validateWith(r *mistakes, section, url string) {
	t.validate(r, section+".tls.")
	if t == (TLS{}) {
		return
	}
	_, query, _ := strings.Cut(url, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(parameter, "=")
		isTLS := slices.Contains([]string{"ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "ca_file", "tls"}, name)
		r.require(section+".url", !isTLS || parameter == "sslmode=verify-full",
			"has a TLS parameter, and "+section+".tls is set too; keep one of the two")
	}
}
