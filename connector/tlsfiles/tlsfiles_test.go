package tlsfiles_test

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-cdc/tailrace/connector/tlsfiles"
	"github.com/tailrace-cdc/tailrace/decode/change"
)

func TestEachFaultOfACertificateHasItsRemedy(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	peer := tlsfiles.Database(tlsfiles.Files{CAFile: filepath.Join(t.TempDir(), "ca.pem")})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(peer.Files.CAFile, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	for remedy, spoil := range map[string]func(*tls.Config){
		"a name that its certificate has": func(c *tls.Config) { c.ServerName = "another.invalid" },
		"renew the server's certificate": func(c *tls.Config) {
			c.Time = func() time.Time { return server.Certificate().NotAfter.Add(time.Hour) }
		},
		"target.tls.ca_file": func(c *tls.Config) { c.RootCAs = nil },
	} {
		config, err := peer.Load()
		if err != nil {
			t.Fatal(err)
		}
		spoil(config)
		_, err = tls.Dial("tcp", server.Listener.Addr().String(), config)
		fault, ok := errors.AsType[*change.Fault](peer.Explain(err))
		if !ok || fault.Class != change.Blocked || !strings.Contains(fault.Remedy, remedy) {
			t.Errorf("%v becomes %#v, which does not say %q", err, fault, remedy)
		}
	}
}
