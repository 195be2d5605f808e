package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

const apicurioVersion = "2.6.13.Final"

// Apicurio is the real Apicurio Registry, which keeps its schemas in memory. Tests of GUIDs, contexts and outages use
// the stand-in, [Registry].
type Apicurio struct {
	// URL is that of Apicurio's own API, and ConfluentURL that of its version of Confluent's.
	URL, ConfluentURL string
}

// SharedApicurio returns the registry that the suite's tests share, which is started on first use.
func SharedApicurio(t testing.TB) *Apicurio {
	t.Helper()
	registry, err := sharedApicurio()
	Must(t, err)
	return registry
}

// ConverterSettings is [Registry.ConverterSettings] for the real registry.
func (a *Apicurio) ConverterSettings(asConfluent bool) map[string]string {
	return converterSettings(a.URL, asConfluent)
}

var sharedApicurio = sync.OnceValues(func() (*Apicurio, error) {
	ctx := context.Background()
	home, err := toolcache.MavenArchive(ctx, "apicurio-registry-"+apicurioVersion,
		"io.apicurio:apicurio-registry-app:"+apicurioVersion+":tar.gz:all")
	if err != nil {
		return nil, fmt.Errorf("fetch Apicurio Registry: %w", err)
	}
	jar := filepath.Join(home, "apicurio-registry-app-"+apicurioVersion+"-runner.jar")
	jvm, err := newJVM("apicurio", jar, nil)
	if err != nil {
		return nil, err
	}
	closeAtExit(jvm.dir.Remove)
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	host, port, _ := strings.Cut(address, ":")
	if err := jvm.start(ctx, "-Dquarkus.http.host="+host, "-Dquarkus.http.port="+port, "-jar", jar); err != nil {
		return nil, err
	}
	a := &Apicurio{URL: "http://" + address + "/apis/registry/v2", ConfluentURL: "http://" + address + "/apis/ccompat/v7"}
	return a, jvm.await(ctx, a.splitIDs)
})

// splitIDs registers one schema under two subjects. From then on a schema's global id differs from its content id, so a
// worker that takes one for the other fails.
func (a *Apicurio) splitIDs(ctx context.Context) error {
	for _, subject := range []string{"one", "other"} {
		status, reply, err := request(ctx, http.MethodPost, a.ConfluentURL+"/subjects/"+subject+"/versions", []byte(`{"schema":"\"boolean\""}`))
		if err != nil || status != http.StatusOK {
			return errors.Join(err, fmt.Errorf("register a schema: status %d: %s", status, reply))
		}
	}
	return nil
}
