package secure_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

// password has the characters that SCRAM's messages use as separators.
const password = private + ",= word"

// kafka is a real one. Its plain listener is for the tests themselves.
type kafka struct {
	*harness.Broker
	listeners      map[string]string
	server, client harness.Identity
	tokenKey       *rsa.PrivateKey
}

func startKafka(t *testing.T) *kafka {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	k := &kafka{server: harness.NewIdentity(t), client: harness.NewIdentity(t), tokenKey: key}
	const classes = "org.apache.kafka.common.security."
	keys, scramModule := "file://"+newFile(t, keySet(key)).path, classes+"scram.ScramLoginModule required;"
	broker, server := harness.NewKafkaWith(t, harness.KafkaOptions{
		Listeners: map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "BRIEF": "SASL_SSL",
			"OAUTH": "SASL_SSL", "OPEN": "SASL_PLAINTEXT"},
		Properties: map[string]string{"org.apache.kafka.sasl.oauthbearer.allowed.urls": keys},
		Settings: map[string]string{
			"num.network.threads": "1",
			"ssl.keystore.type":   "PEM", "ssl.keystore.location": newFile(t, read(t, k.server.KeyFile)+read(t, k.server.CertFile)).path,
			"ssl.truststore.type": "PEM", "ssl.truststore.location": k.client.CertFile,

			"listener.name.mutual.ssl.client.auth": "required",

			"listener.name.login.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.login.plain.sasl.jaas.config":         fmt.Sprintf("%splain.PlainLoginModule required user_app=%q;", classes, password),
			"listener.name.login.scram-sha-256.sasl.jaas.config": scramModule,
			"listener.name.login.scram-sha-512.sasl.jaas.config": scramModule,

			"listener.name.open.sasl.enabled.mechanisms":        "SCRAM-SHA-512",
			"listener.name.open.scram-sha-512.sasl.jaas.config": scramModule,

			// Sessions here are so brief that a changed password soon counts.
			"listener.name.brief.sasl.enabled.mechanisms":                 "SCRAM-SHA-512",
			"listener.name.brief.scram-sha-512.sasl.jaas.config":          scramModule,
			"listener.name.brief.scram-sha-512.connections.max.reauth.ms": "3000",

			"listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
			"listener.name.oauth.oauthbearer.sasl.jaas.config": classes +
				"oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";",
			"listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": classes + "oauthbearer.OAuthBearerValidatorCallbackHandler",
			"listener.name.oauth.oauthbearer.connections.max.reauth.ms":          "3600000", // so a session ends with its token
			"sasl.oauthbearer.jwks.endpoint.url":                                 keys,
			"sasl.oauthbearer.expected.audience":                                 "kafka",
			"sasl.oauthbearer.expected.issuer":                                   "test",
		},
	})
	k.Broker, k.listeners = broker, server.Listeners
	k.listeners["PLAINTEXT"] = server.Address
	k.setPassword(t, "app", kadm.ScramSha256, password)
	k.setPassword(t, "app", kadm.ScramSha512, password)
	return k
}

// setPassword returns once Kafka takes the password.
func (k *kafka) setPassword(t *testing.T, user string, mechanism kadm.ScramMechanism, password string) {
	altered, err := k.Admin.AlterUserSCRAMs(t.Context(), nil,
		[]kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
	must(t, errors.Join(err, altered.Error()))
	if mechanism == kadm.ScramSha512 {
		client := k.Client(t, kgo.SeedBrokers(k.listeners["OPEN"]), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
		harness.Eventually(t, func() error { return client.Ping(t.Context()) })
	}
}

func (k *kafka) at(listener, tls string) harness.Config {
	return harness.Config{"kafka.brokers": strconv.Quote(k.listeners[listener]), "kafka.tls": tls}
}

func as(mechanism, user, password string) harness.Config {
	return harness.Config{"kafka.mechanism": mechanism, "kafka.username": user, "kafka.password": password}
}

func byToken(settings string) harness.Config {
	return harness.Config{"kafka.mechanism": "oauthbearer", "kafka.oauth": settings}
}

func TestKafka(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	run := func(name string, test func(*testing.T, *scene)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newScene(t, k.Broker).into(pgtest.NewDatabase(t)))
		})
	}
	run("RotatedPassword", k.testRotatedPassword)
	run("RotatedCertificates", k.testRotatedCertificates)
	run("RenewedToken", k.testRenewedToken)
	run("RefusedToken", k.testRefusedToken)
	run("KeptToken", k.testKeptToken)
	run("EveryCommand", k.testEveryCommand)
	run("Refusals", k.testRefusals)
	run("TokenEndpointRefusals", k.testTokenEndpointRefusals)

	trust, right := trusting(k.server), strconv.Quote(password)
	for name, c := range map[string]struct{ address, login harness.Config }{
		"TLS":             {k.at("TLS", trust), nil},
		"MutualTLS":       {k.at("MUTUAL", mutual(k.server, k.client)), nil},
		"PLAIN":           {k.at("LOGIN", trust), as("PLAIN", "app", right)},
		"SCRAM256":        {k.at("LOGIN", trust), as("scram-sha-256", "app", right)},
		"SCRAMWithoutTLS": {k.at("OPEN", ""), as("scram-sha-512", "app", right)},
	} {
		run(name, func(_ *testing.T, s *scene) { s.with(c.address).with(c.login).replicate() })
	}
}

func (k *kafka) testEveryCommand(t *testing.T, s *scene) {
	s = s.with(k.at("LOGIN", trusting(k.server))).with(as("scram-sha-512", "app", strconv.Quote(password)))
	s.config["dead_letter.enabled"] = "true"
	topic := s.source.Topic()
	s.produce(t, &kgo.Record{Topic: topic, Key: []byte("{"), Value: []byte("{")})
	s.command("setup").Want(t, 0)
	s.command("run", "--drain").Want(t, 0)
	s.waitRows()

	wrong := s.with(harness.Config{"kafka.password": private + "-wrong"})
	for _, c := range []struct {
		args []string
		code int
	}{
		{[]string{"check"}, 0},
		{[]string{"status"}, 0},
		{[]string{"dlq", "replay"}, exitBlocked}, // the dead letter is as bad as before
		{[]string{"offsets", "reset", topic, "--to", "earliest"}, 0},
	} {
		wrong.command(c.args...).Want(t, exitBlocked, "Kafka refuses the user name or password")
		s.command(c.args...).Want(t, c.code)
	}
	wrong.command("verify").Want(t, exitBlocked, "Kafka refuses the user name or password")
	wrong.command("run", "--drain").Want(t, exitBlocked, "Kafka refuses the user name or password", "hint:  check kafka.username")
}

func (k *kafka) testRefusals(t *testing.T, s *scene) {
	trust, stranger, right := trusting(k.server), harness.NewIdentity(t), as("scram-sha-512", "app", strconv.Quote(password))
	// Stands for a load balancer that ends TLS, and hangs up on plain text without an alert.
	silent := harness.NewProxy(t, k.listeners["TLS"], relayOnlyTLS)
	for _, c := range []struct {
		address, login harness.Config
		cause, remedy  string
	}{
		{k.at("LOGIN", trust), as("scram-sha-512", "app", private), "Kafka refuses the user name or password", "kafka.password"},
		{k.at("LOGIN", trust), as("plain", "app", private), "Kafka refuses the user name or password", "kafka.password"},
		{k.at("LOGIN", trust), as("scram-sha-256", "nobody", private), "Kafka refuses the user name or password", "kafka.username"},
		{k.at("LOGIN", trust), as("plain", "app", newFile(t, "").reference()), "kafka.password is empty", "fill the file"},
		{k.at("LOGIN", trusting(stranger)), right, "Tailrace refuses the certificate of Kafka", "kafka.tls.ca_file"},
		{k.at("TLS", "{enabled: true}"), nil, "Tailrace refuses the certificate of Kafka", "kafka.tls.ca_file"},
		{k.at("MUTUAL", trust), nil, "certificate", "kafka.tls.cert_file"},
		{k.at("MUTUAL", mutual(k.server, stranger)), nil, "Kafka refuses Tailrace's certificate", "kafka.tls.cert_file"},
		{k.at("TLS", ""), nil, "Kafka wants TLS", "kafka.tls.enabled"},
		{k.at("LOGIN", ""), right, "Kafka wants TLS", "kafka.tls.enabled"},
		{k.at("BRIEF", trust), nil, "probably wants a login", "set kafka.mechanism"},
		{k.at("OPEN", ""), nil, "probably wants a login", "set kafka.mechanism"},
		{k.at("OAUTH", trust), right, "Kafka does not offer SCRAM-SHA-512", "set kafka.mechanism"},
		{k.at("TLS", trust), right, "Kafka takes no login", "remove kafka.mechanism"},
	} {
		s.with(c.address).with(c.login).wantBlock(c.cause, c.remedy)
	}

	// A broker that closes the connection without a word may also be down, so these are not blocks.
	const closed = "closed the connection without an answer"
	s.with(harness.Config{"kafka.brokers": silent.Address}).command("check").Want(t, exitUnreachable, closed, "kafka.tls.enabled")
	s.with(k.at("PLAINTEXT", trust)).command("check").Want(t, exitUnreachable, closed, "remove kafka.tls")
	s.with(k.at("OPEN", trust)).with(right).command("check").Want(t, exitUnreachable, closed, "remove kafka.tls")

	// A client goes on to the next broker after an error of the network, until only its deadline is left to report.
	address := k.listeners["MUTUAL"]
	s.with(harness.Config{"kafka.brokers": fmt.Sprintf("[%q, %[1]q, %[1]q]", address),
		"kafka.tls": mutual(k.server, stranger)}).wantBlock("Kafka refuses Tailrace's certificate")

	s.with(k.at("TLS", fmt.Sprintf("{ca_file: %q}", k.server.KeyFile))).
		command("check").Want(t, exitUsage, "kafka.tls.ca_file holds no certificate")
	keyInPlace := fmt.Sprintf("{cert_file: %q, key_file: '${file:%s}'}", k.client.CertFile, k.client.KeyFile)
	s.with(k.at("TLS", keyInPlace)).command("check").Want(t, exitUsage, "kafka.tls.key_file cannot be read")
	s.with(k.at("TLS", mutual(k.server, harness.Identity{CertFile: k.client.CertFile, KeyFile: stranger.KeyFile}))).
		command("check").Want(t, exitUsage, "its own key")

	silent.Away.Store(true) // One that hangs up on everybody is down, and that is no block.
	s.with(harness.Config{"kafka.brokers": silent.Address}).command("run", "--drain", "--patience", "1ms").Want(t, exitUnreachable)
}

func relayOnlyTLS(client, server net.Conn) {
	const handshakeRecord = 22
	first := make([]byte, 16<<10)
	count, err := client.Read(first)
	if err != nil || first[0] != handshakeRecord {
		return
	}
	go func() {
		_, _ = io.Copy(server, io.MultiReader(bytes.NewReader(first[:count]), client))
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (k *kafka) testRotatedPassword(t *testing.T, s *scene) {
	k.setPassword(t, "rotating", kadm.ScramSha512, private+"-old")
	user, secret := newFile(t, "rotating"), newFile(t, private+"-old")
	s = s.with(k.at("BRIEF", trusting(k.server))).with(as("scram-sha-512", user.reference(), secret.reference()))
	w := s.start("run")
	s.waitRows()

	k.setPassword(t, "rotating", kadm.ScramSha512, private+"-new")
	w.WaitLog(t, "Kafka refuses the user name or password", "remedy")
	s.insert()
	secret.replace(private + "-new")
	s.waitRows()
	waitState(t, w, "up to date")
}

func (k *kafka) testRotatedCertificates(t *testing.T, s *scene) {
	settings, trustServer, becomeClient := rotatable(t, k.server, k.client)
	w := s.with(k.at("MUTUAL", settings)).start("run")
	w.WaitLog(t, "Tailrace refuses the certificate of Kafka", "kafka.tls.ca_file")
	trustServer()
	waitState(t, w, "Kafka refuses Tailrace's certificate")
	becomeClient()
	s.waitRows()
}

func (k *kafka) testKeptToken(t *testing.T, s *scene) {
	i := newIssuer(t, k.tokenKey, time.Hour)
	s.with(k.at("OAUTH", trusting(k.server))).with(byToken(i.settings("/token", clientSecret))).replicate()
	if issued := i.issued.Load(); issued != 2 {
		t.Errorf("two commands have taken %d tokens, and not one each for all their connections", issued)
	}
}

func (k *kafka) testRenewedToken(t *testing.T, s *scene) {
	i := newIssuer(t, k.tokenKey, 3*time.Second)
	s.with(k.at("OAUTH", trusting(k.server))).with(byToken(i.settings("/token", clientSecret))).start("run")
	s.waitRows()
	before := i.issued.Load()
	harness.Eventually(t, func() error {
		if i.issued.Load() < before+3 { // by then, Kafka has ended every session of the earlier tokens
			return errors.New("the token is not renewed")
		}
		return nil
	})
	s.insert()
	s.waitRows()
}

func (k *kafka) testRefusedToken(t *testing.T, s *scene) {
	i, secret := newIssuer(t, k.tokenKey, time.Hour), newFile(t, private+"-wrong")
	i.careless.Store(true)
	w := s.with(k.at("OAUTH", trusting(k.server))).with(byToken(i.settings("/token", secret.reference()))).start("run")
	w.WaitLog(t, "the token endpoint refuses the client", "kafka.oauth.client_id")
	secret.replace(clientSecret)
	waitState(t, w, "Kafka refuses the token")
	i.careless.Store(false)
	s.waitRows()
}

func (k *kafka) testTokenEndpointRefusals(t *testing.T, s *scene) {
	i := newIssuer(t, k.tokenKey, time.Hour)
	s = s.with(k.at("OAUTH", trusting(k.server)))
	s.with(byToken(i.settings("/token", private+"-wrong"))).wantBlock("the token endpoint refuses the client (status 401, invalid_client)",
		"client_secret")
	s.with(byToken(i.settings("/nothing", clientSecret))).wantBlock("the token endpoint gives no token (status 404)", "kafka.oauth.token_url")
	s.with(byToken(i.settings("/moved", clientSecret))).wantBlock("status 307", "redirects are not followed")
	s.with(byToken(fmt.Sprintf("{token_url: %q, client_id: tailrace, client_secret: %s}", i.url+"/token", clientSecret))).
		wantBlock("Tailrace refuses the certificate of the token endpoint", "kafka.oauth.tls.ca_file")

	s = s.with(byToken(i.settings("/token", clientSecret)))
	i.careless.Store(true)
	s.wantBlock("Kafka refuses the token", "audience")
	i.down.Store(true)
	s.command("check").Want(t, exitUnreachable, "the token endpoint answers with status 503")
}
