package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

// unstatedLifetime is that of a token whose endpoint gives no expires_in.
const unstatedLifetime = time.Minute

type tokenEndpoint struct {
	settings config.OAuth
	client   *http.Client
}

func newOAuthLogin(settings config.OAuth) (login, error) {
	peer := tlsfiles.Peer{
		Name: "the token endpoint", AddressKey: "kafka.oauth.token_url", TLSKey: "kafka.oauth.tls",
		Files: settings.TLS.Files(),
	}
	if _, err := peer.Load(); err != nil {
		return login{}, err
	}
	endpoint := tokenEndpoint{settings, peer.Client()}
	// A redirect would take the secret to a server that the config does not name.
	endpoint.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	tokens := &credentialCache[oauth.Auth]{fetch: endpoint.fetch}
	return login{
		mechanism: oauth.Oauth(tokens.get), forget: tokens.forget,
		refused: change.Blocking("Kafka refuses the token that the token endpoint has given",
			"see that kafka.oauth.scope, audience and extensions are what the brokers expect, and that they trust its issuer; "+
				"their log says what is wrong"),
	}, nil
}

func (e tokenEndpoint) fetch(ctx context.Context) (auth oauth.Auth, expiry time.Time, err error) {
	grant := clientcredentials.Config{TokenURL: e.settings.TokenURL, Scopes: strings.Fields(e.settings.Scope)}
	if e.settings.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {e.settings.Audience}}
	}
	grant.ClientID, err = reveal("kafka.oauth.client_id", e.settings.ClientID)
	if err != nil {
		return auth, expiry, err
	}
	grant.ClientSecret, err = reveal("kafka.oauth.client_secret", e.settings.ClientSecret)
	if err != nil {
		return auth, expiry, err
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, e.client))
	if err != nil {
		return auth, expiry, explainToken(err)
	}
	auth = oauth.Auth{Token: token.AccessToken, Extensions: map[string]string{}}
	for _, extension := range e.settings.Extensions {
		name, value, _ := strings.Cut(extension, "=")
		auth.Extensions[name] = value
	}
	if token.Expiry.IsZero() {
		return auth, time.Now().Add(unstatedLifetime), nil
	}
	return auth, token.Expiry, nil
}

// oauthErrors are those of RFC 6749. Nothing else of an answer is shown, since it may repeat the secret.
var oauthErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type",
	"invalid_scope", "access_denied",
}

func explainToken(err error) error {
	if fault, ok := errors.AsType[*change.Fault](err); ok {
		return fault
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return issuerError("the token endpoint (kafka.oauth.token_url) does not answer: " + failure.Err.Error())
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return issuerError("the token endpoint's answer holds no token; if that lasts, check kafka.oauth.token_url")
	}
	status := answer.Response.StatusCode
	details := fmt.Sprintf("status %d", status)
	known := slices.Contains(oauthErrors, answer.ErrorCode)
	if known {
		details += ", " + answer.ErrorCode
	}
	switch {
	case isTransientStatus(status):
		return issuerError("the token endpoint answers with " + details)
	case known, status == http.StatusBadRequest, status == http.StatusUnauthorized, status == http.StatusForbidden:
		return change.Blocking("the token endpoint refuses the client ("+details+")",
			"check kafka.oauth.client_id, client_secret, scope and audience, and that the client may use the client credentials grant")
	}
	return change.Blocking("the token endpoint gives no token ("+details+")", "check kafka.oauth.token_url; redirects are not followed")
}

func isTransientStatus(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}
