package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// login is how all our clients log in. The zero value is for none.
type login struct {
	mechanism sasl.Mechanism
	// refused stands for Kafka's own message, which might quote what it was sent.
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
	if user, err = reveal("kafka.username", settings.Username); err == nil {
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

// OnBrokerConnect sees to it that a mended role or audience counts at once, and not when the refused token has expired.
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
	return Classify(err)
}

// diagnose is for the request that every command begins with. It asks the brokers what they want instead.
func (c *Cluster) diagnose(ctx context.Context, err error) error {
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		if offered := c.dialer.mechanisms(ctx, c.settings.Brokers); len(offered) > 0 {
			return change.Blocking("Kafka does not offer "+c.login.mechanism.Name()+" on this port", chooseAmong(offered))
		}
	case hungUp && c.login.mechanism == nil && c.dialer.answered.Load():
		offered := c.dialer.mechanisms(ctx, c.settings.Brokers)
		if len(offered) == 0 {
			break
		}
		// Some brokers list mechanisms that they do not insist on.
		if _, again := c.dialer.ask(ctx, c.settings.Brokers, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}); again != nil {
			return change.Blocking("Kafka wants a login on this port", chooseAmong(offered))
		}
	}
	return c.login.classify(err)
}

func chooseAmong(offered []string) string {
	names := strings.ToLower(strings.ReplaceAll(strings.Join(offered, ", "), "_", "-"))
	return fmt.Sprintf("set kafka.mechanism, and its credentials, to one that it offers: %.200s", names)
}

// refusalLifetime is longer than a client waits between two attempts.
const refusalLifetime = 15 * time.Second

// refusals hears of a client's connections. The client retries a fetch that cannot log in for ever, and tells nobody.
type refusals struct {
	login login

	mu     sync.Mutex
	newest error
	broker int32
	at     time.Time
}

func (r *refusals) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, unavailable := errors.AsType[noCredentials](err)
	if err = r.login.classify(err); unavailable || change.ClassOf(err) == change.Blocked {
		r.newest, r.broker, r.at = err, broker.NodeID, time.Now()
	} else if err == nil && (broker.NodeID == r.broker || r.broker < 0) { // seeds have negative ids, and are seldom dialed again
		r.newest = nil
	}
}

// Refusal says why the consumer cannot open a connection, if that is for its login or for TLS.
func (c *Consumer) Refusal() error {
	r := c.refusals
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > refusalLifetime {
		return nil
	}
	return r.newest
}
