package clients

import (
	"errors"
	"net/http"

	"github.com/tailrace-cdc/tailrace/connector/config"
	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode"
)

// openRegistry returns nil if the config names no schema registry.
func openRegistry(settings config.SchemaRegistry) (*decode.Registry, error) {
	if !settings.URL.IsSet() {
		return nil, nil
	}
	url, err := settings.URL.Reveal()
	if err != nil {
		return nil, err
	}
	peer := tlsfiles.Registry(settings.TLS.Files())
	if _, err := peer.Load(); err != nil {
		return nil, err
	}
	// Secrets are read for each request, so that a file can be rotated.
	authorize := func(request *http.Request) error {
		if settings.Token.IsSet() {
			token, err := settings.Token.Reread("schema_registry.token")
			request.Header.Set("Authorization", "Bearer "+token)
			return err
		}
		user, userErr := settings.Username.Reread("schema_registry.username")
		password, err := settings.Password.Reread("schema_registry.password")
		if user != "" {
			request.SetBasicAuth(user, password)
		}
		return errors.Join(userErr, err)
	}
	return decode.NewRegistry(decode.RegistryOptions{URL: url, HTTP: peer.Client(), Authorize: authorize, PrefixID: settings.PrefixID}), nil
}
