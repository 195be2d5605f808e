package config

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var connectorPath = regexp.MustCompile(`/connectors/[^/]+/?$`)

func (s *Source) validate(r *mistakes) {
	r.require("source.rate", s.Rate >= 0, "is negative; write the rows to read in a second, or 0 for no limit")
	if s.Connector.IsSet() {
		text, _ := s.Connector.Reveal() // a read error has been reported already
		address, err := url.Parse(text)
		isURL := err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
		r.require("source.connector", isURL && connectorPath.MatchString(address.Path) && !strings.ContainsAny(text, "?#"),
			"not a connector's address; write one such as http://connect:8083/connectors/shop")
	}
	if !s.URL.IsSet() {
		r.require("source.url", !s.Username.IsSet() && !s.Password.IsSet() && s.TLS == TLS{},
			"required with the source's login and TLS keys; write one such as postgres://reader@primary/shop")
		return
	}
	r.check("source.url", s.checkURL())
	text, _ := s.URL.Reveal()
	s.TLS.validateWith(r, "source", text)
}

func (s *Source) checkURL() error {
	text, err := s.URL.Reveal()
	if err != nil {
		return err
	}
	scheme, _, found := strings.Cut(text, "://")
	if !found || !slices.Contains([]string{"postgres", "postgresql"}, scheme) && !s.IsMySQL() {
		return errors.New("must start with postgres://, mysql:// or mariadb://; write one such as postgres://reader@primary/shop")
	}
	return checkDatabaseURL("source", text)
}
