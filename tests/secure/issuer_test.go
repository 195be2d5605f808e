package secure_test

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const clientSecret = private + "-client"

var (
	encode      = base64.RawURLEncoding.EncodeToString
	tokenHeader = encode([]byte(`{"alg":"RS256","kid":"only"}`))
)

// keySet is what Kafka verifies tokens with.
func keySet(key *rsa.PrivateKey) string {
	return fmt.Sprintf(`{"keys":[{"kty":"RSA","alg":"RS256","use":"sig","kid":"only","e":"AQAB","n":%q}]}`, encode(key.N.Bytes()))
}

// issuer is a token endpoint over TLS, with one client.
type issuer struct {
	url      string
	identity harness.Identity
	key      *rsa.PrivateKey
	lifetime time.Duration

	issued atomic.Int32
	// down makes it answer 503, and careless makes it ignore the audience that is asked for.
	down, careless atomic.Bool
}

func newIssuer(t *testing.T, key *rsa.PrivateKey, lifetime time.Duration) *issuer {
	i := &issuer{identity: harness.NewIdentity(t), key: key, lifetime: lifetime}
	routes := http.NewServeMux()
	routes.Handle("POST /token", i)
	routes.Handle("/moved", http.RedirectHandler("/token", http.StatusTemporaryRedirect))
	server := httptest.NewUnstartedServer(routes)
	server.TLS, server.Config.ErrorLog = i.identity.ServerConfig(false), log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	i.url = server.URL
	return i
}

func (i *issuer) settings(path, secret string) string {
	return fmt.Sprintf(
		"{token_url: %q, client_id: tailrace, client_secret: %s, scope: read write, audience: kafka, extensions: [logicalCluster=one], tls: %s}",
		i.url+path, secret, trusting(i.identity))
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	id, secret, _ := r.BasicAuth()
	switch {
	case i.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case id != "tailrace" || secret != clientSecret || r.FormValue("grant_type") != "client_credentials":
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":"%s is wrong"}`, cmp.Or(secret, r.FormValue("client_secret")))
	default:
		audience, now := r.FormValue("audience"), time.Now()
		if i.careless.Load() {
			audience = "another"
		}
		signed := tokenHeader + "." + encode(fmt.Appendf(nil, `{"sub":"tailrace","iss":"test","aud":%q,"scope":%q,"iat":%d,"exp":%d}`,
			audience, r.FormValue("scope"), now.Unix(), now.Add(i.lifetime).Unix()+1))
		digest := sha256.Sum256([]byte(signed))
		signature, err := rsa.SignPKCS1v15(rand.Reader, i.key, crypto.SHA256, digest[:])
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		i.issued.Add(1)
		_, _ = fmt.Fprintf(w, `{"access_token":"%s.%s","token_type":"Bearer","expires_in":%d}`, signed, encode(signature), i.lifetime/time.Second)
	}
}
