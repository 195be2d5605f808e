package config

import (
	"strings"
	"testing"
)

// variables turns "kafka.username=app kafka.password=x" into the variables that say so.
func variables(settings string) (environ []string) {
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		environ = append(environ, variableFor(key)+"="+value)
	}
	return environ
}

func TestSecurityKeysThatWouldBeIgnoredAreMistakes(t *testing.T) {
	const oauth = "kafka.mechanism=oauthbearer kafka.oauth.client_id=a kafka.oauth.client_secret=s3cret kafka.oauth.token_url="
	for settings, complaint := range map[string]string{
		"kafka.password=s3cret":                                         "kafka.mechanism: must be plain",
		"kafka.mechanism=aws-msk-iam kafka.username=app":                "for kafka.username and password to have any effect",
		"kafka.mechanism=plain kafka.username=app":                      "kafka.password: required",
		"kafka.mechanism=scram-sha-256 kafka.password=s3cret":           "kafka.username: required",
		"kafka.mechanism=gssapi":                                        "write one of: plain, scram-sha-256",
		"kafka.oauth.scope=read":                                        "must be oauthbearer",
		"kafka.mechanism=oauthbearer":                                   "kafka.oauth.client_secret: required",
		oauth + "https://a:s3cret@login":                                "with no password in it",
		oauth + "http://login kafka.oauth.tls.ca_file=ca":               "must start with https://",
		oauth + "https://login kafka.oauth.extensions=auth=s3cret":      "NAME=VALUE",
		"kafka.tls.enabled=false kafka.tls.ca_file=ca":                  "need TLS",
		"kafka.tls.enabled=false kafka.mechanism=aws-msk-iam":           "need TLS",
		"kafka.tls.cert_file=cert":                                      "kafka.tls.key_file: cert_file and key_file go together",
		"target.tls.key_file=key":                                       "go together",
		"target.tls.ca_file=ca target.url=clickhouse://db":              "must start with clickhouses://",
		"target.tls.ca_file=ca target.url=postgres://db?sslmode=prefer": "keep one of the two",
		"target.tls.ca_file=ca target.url=https://db?ca_file=other":     "keep one of the two",
	} {
		_, err := loadText(minimal, variables(settings)...)
		errorHolds(t, err, complaint)
		if err != nil && strings.Contains(err.Error(), "s3cret") {
			t.Errorf("a secret is in: %v", err)
		}
	}
}

func TestWhenKafkaUsesTLS(t *testing.T) {
	for settings, want := range map[string]bool{
		"": false, "kafka.tls.enabled=false": false, "kafka.tls.enabled=true": true, "kafka.tls.ca_file=ca": true,
		"kafka.mechanism=AWS-MSK-IAM": true,
	} {
		if got := mustLoad(t, minimal, variables(settings)...).Kafka.UsesTLS(); got != want {
			t.Errorf("%q: got %t", settings, got)
		}
	}
}
