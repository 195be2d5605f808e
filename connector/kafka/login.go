package kafka

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// login is how all our clients log in. The zero value is for none.
type login struct {
	mechanism sasl.Mechanism
	// refused replaces Kafka's own message, which might quote what it was sent.
	refused *change.Fault
	// forget drops credentials that are kept, if any are.
	forget func()
}

func newLogin(settings config.Kafka) (login, error) {
	asScram := func(context.Context) (scram.Auth, error) {
		user, password, err := userAndPassword(settings)
		return scram.Auth{User: user, Pass: password}, err
	}
	var mechanism sasl.Mechanism
	switch settings.Mechanism {
	case "":
		return login{}, nil
	case config.OAuthBearer:
		return newOAuthLogin(settings.OAuth)
	case config.AWSMSKIAM:
		return newIAMLogin(), nil
	case config.ScramSHA256:
		mechanism = scram.Sha256(asScram)
	case config.ScramSHA512:
		mechanism = scram.Sha512(asScram)
	case config.Plain:
		mechanism = plain.Plain(func(context.Context) (plain.Auth, error) {
			user, password, err := userAndPassword(settings)
			return plain.Auth{User: user, Pass: password}, err
		})
	}
	return login{mechanism: mechanism, refused: change.Blocking("Kafka refuses the user name or password",
		"check kafka.username and kafka.password, and that the user has a password for "+mechanism.Name())}, nil
}

func userAndPassword(settings config.Kafka) (user, password string, err error) {
	user, err = reveal("kafka.username", settings.Username)
	if err == nil {
		password, err = reveal("kafka.password", settings.Password)
	}
	return user, password, err
}

func reveal(key string, secret config.Secret) (string, error) {
	text, err := secret.Reread(key)
	if err == nil && text == "" {
		return "", change.Blocking(key+" is empty", "fill the file or the variable that it names")
	}
	return text, err
}

func (l login) options() []kgo.Opt {
	if l.mechanism == nil {
		return nil
	}
	return []kgo.Opt{kgo.SASL(l.mechanism), kgo.WithHooks(l)}
}

// OnBrokerConnect drops refused credentials, so that a corrected role or audience takes effect before they expire.
func (l login) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if l.forget != nil && errors.Is(err, kerr.SaslAuthenticationFailed) {
		l.forget()
	}
}

// classify is [Classify], with the remedy for this way to log in.
func (l login) classify(err error) error {
	if l.refused != nil && errors.Is(err, kerr.SaslAuthenticationFailed) {
		return l.refused
	}
	if l.mechanism != nil && errors.Is(err, kerr.UnsupportedSaslMechanism) {
		return change.Blocking("Kafka does not offer "+l.mechanism.Name()+" on this port", mechanismRemedy)
	}
	return Classify(err)
}

const mechanismRemedy = "set kafka.mechanism, and its credentials, to one of the listener's sasl.enabled.mechanisms"

// classifyFirst is for the request that every command begins with. A listener that wants a login answers the client's
// request for API versions, and closes the connection on the next one.
func (c *Cluster) classifyFirst(err error) error {
	_, closed := errors.AsType[*kgo.ErrFirstReadEOF](err)
	if closed && c.login.mechanism == nil && c.dialer.answered.Load() && !c.served.Load() {
		return change.Blocking("Kafka closed the connection on the first request, so it probably wants a login", mechanismRemedy)
	}
	return c.login.classify(err)
}
