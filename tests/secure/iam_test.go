package secure_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/pgtest"
)

const region = "eu-west-1"

var awsKeys = aws.Credentials{AccessKeyID: "AKIDEXAMPLE", SecretAccessKey: private + "/key", SessionToken: private + "+session token"}

// isSigned has AWS's own signer repeat the signature of a login.
func isSigned(login []byte) bool {
	var fields map[string]string
	if json.Unmarshal(login, &fields) != nil {
		return false
	}
	at, err := time.Parse("20060102T150405Z", fields["x-amz-date"])
	if err != nil {
		return false
	}
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {fields["x-amz-expires"]}}
	request := &http.Request{Method: http.MethodGet, Header: http.Header{},
		URL: &url.URL{Scheme: "kafka", Host: "127.0.0.1", Path: "/", RawQuery: query.Encode()}}
	signed, _, err := signer.NewSigner().PresignHTTP(context.Background(), awsKeys, request,
		fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", region, at)
	if err != nil {
		return false
	}
	address, err := url.Parse(signed)
	return err == nil && address.Query().Get("X-Amz-Signature") == fields["x-amz-signature"] &&
		fields["x-amz-security-token"] == awsKeys.SessionToken
}

// msk is the embedded broker over TLS, taking IAM logins as MSK does.
type msk struct {
	*harness.Broker
	identity harness.Identity
	logins   atomic.Int32
	// refusing makes it refuse even a right signature, as for an identity that has lost its permission.
	refusing atomic.Bool
	cluster  *kfake.Cluster
}

func newMSK(t *testing.T) *msk {
	m := &msk{identity: harness.NewIdentity(t)}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(m.identity.ServerConfig(false)))
	must(t, err)
	t.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if request.(*kmsg.SASLHandshakeRequest).Mechanism != "AWS_MSK_IAM" {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return response, nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		login, response := request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if isSigned(login) && !m.refusing.Load() {
			m.logins.Add(1)
			response.SASLAuthBytes = []byte(`{"version":"2020_10_22","request-id":"1"}`)
		} else {
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Access denied: "+string(login))
		}
		return response, nil, true
	})
	m.cluster = cluster
	m.Broker = harness.Dial(t, cluster.ListenAddrs(), kgo.DialTLSConfig(&tls.Config{RootCAs: m.identity.ServerConfig(true).ClientCAs}))
	return m
}

// scene gives the credential chain static keys, and nowhere else to look.
func (m *msk) scene(t *testing.T) *scene {
	s := newScene(t, m.Broker).into(pgtest.NewDatabase(t)).with(harness.Config{"kafka.mechanism": "aws-msk-iam",
		"kafka.tls": trusting(m.identity)})
	none := filepath.Join(t.TempDir(), "none")
	s.env = []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + none, "AWS_SHARED_CREDENTIALS_FILE=" + none, "AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + awsKeys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + awsKeys.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + awsKeys.SessionToken,
	}
	return s
}

func TestIAM(t *testing.T) {
	t.Parallel()
	m := newMSK(t)
	s := m.scene(t)
	s.replicate()
	if m.logins.Load() == 0 {
		t.Error("no connection has logged in")
	}

	right := s.env
	for variable, parts := range map[string][]string{
		"AWS_SECRET_ACCESS_KEY=" + private: {"Kafka refuses the AWS identity", "kafka-cluster:Connect"},
		"AWS_REGION=us-east-1":             {"Kafka refuses the AWS identity", "region"},
		"AWS_REGION=":                      {"does not tell its AWS region", "AWS_REGION"},
	} {
		s.env = slices.Concat(right, []string{variable})
		s.wantBlock(parts...)
	}
}

// Connections that are open stay so, and only fetching needs a new one.
func TestRefusedFetchIsToldOf(t *testing.T) {
	t.Parallel()
	m := newMSK(t)
	s := m.scene(t)
	w := s.start("run")
	s.waitRows()
	waitState(t, w, "up to date as of") // from now on only the consumer fetches

	m.refusing.Store(true)
	m.cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, io.EOF, true })
	w.WaitLog(t, "Kafka refuses the AWS identity", "remedy")
	wantWaitingForKafka(t, w, 1)
	s.insert()
	m.refusing.Store(false)
	s.waitRows()
	waitState(t, w, "up to date")
	wantWaitingForKafka(t, w, 0)
}

// wantWaitingForKafka checks the very next gauges: in time, other connections would be refused too, and hide a lapse.
func wantWaitingForKafka(t *testing.T, w *harness.Worker, want float64) {
	t.Helper()
	now := float64(time.Now().UnixMilli()) / 1000
	harness.Eventually(t, func() error {
		if at, _ := w.Metric(t, "tailrace_last_loop_timestamp_seconds"); at <= now {
			return fmt.Errorf("the gauges are from %f, not after %f", at, now)
		}
		return nil
	})
	if got, _ := w.Metric(t, "tailrace_waiting", `server="kafka"`); got != want {
		t.Errorf("tailrace_waiting is %v for Kafka, want %v", got, want)
	}
}
