package kubernetes_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/subprocess"
	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

const kubernetesVersion = "1.34.3"

// cluster is a real control plane without nodes: its controllers make pods, which nothing runs but a [node].
type cluster struct {
	url, token, kubeconfig string
	client                 *http.Client
}

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}],
  users: [{name: test, user: {token: %q}}],
  contexts: [{name: test, context: {cluster: test, user: test}}]}`

func newCluster(t *testing.T) *cluster {
	t.Helper()
	home, err := toolcache.EnsureConda(t.Context(), "kubernetes-"+kubernetesVersion+"-conda",
		"kubernetes-server="+kubernetesVersion, "etcd=3.4.16")
	if err != nil {
		t.Fatalf("install Kubernetes, which takes micromamba: %v", err)
	}
	start := func(ready func(context.Context) error, program string, args ...string) {
		dir, err := subprocess.NewDir("tailrace-" + program)
		must(t, err)
		t.Cleanup(func() { must(t, dir.Remove()) })
		cmd := exec.Command(filepath.Join(home, "bin", program), args...)
		cmd.Env = []string{}
		process, err := dir.StartLogged(cmd, "KILL")
		must(t, err)
		must(t, dir.Await(t.Context(), process, ready))
	}
	freePort := func() int {
		port, err := subprocess.FreePort()
		must(t, err)
		return port
	}
	identity, port := harness.NewIdentity(t), freePort()
	trust := identity.ServerConfig(true)
	trust.RootCAs = trust.ClientCAs
	c := &cluster{
		url: fmt.Sprint("https://127.0.0.1:", port), token: rand.Text(),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: trust}},
	}
	c.kubeconfig = writeFile(t, filepath.Join(t.TempDir(), "kubeconfig"), fmt.Sprintf(kubeconfig, c.url, identity.CertFile, c.token))
	answers := func(url string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := c.request(ctx, http.MethodGet, url, nil)
			return err
		}
	}

	etcd, peer := fmt.Sprint("http://127.0.0.1:", freePort()), fmt.Sprint("http://127.0.0.1:", freePort())
	start(answers(etcd+"/health"), "etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	start(answers(c.url+"/readyz"), "kube-apiserver", "--etcd-servers="+etcd, fmt.Sprint("--secure-port=", port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file="+identity.CertFile, "--tls-private-key-file="+identity.KeyFile,
		"--token-auth-file="+writeFile(t, filepath.Join(t.TempDir(), "tokens.csv"), c.token+",admin,1,system:masters"),
		"--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer="+c.url,
		"--service-account-key-file="+identity.CertFile, "--service-account-signing-key-file="+identity.KeyFile)
	start(answers(c.url+"/api/v1/namespaces/default/serviceaccounts/default"), "kube-controller-manager", "--kubeconfig="+c.kubeconfig,
		"--secure-port=0", "--leader-elect=false", "--controllers=deployment,replicaset,job,disruption,serviceaccount")
	return c
}

func (c *cluster) request(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, url, response.Status, reply)
	}
	return reply, err
}

// send sends an object that is written in YAML.
func (c *cluster) send(t *testing.T, method, path, object string) error {
	t.Helper()
	_, err := c.request(t.Context(), method, c.url+path, []byte(parse(t, object).String()))
	return err
}

func (c *cluster) get(t *testing.T, path string) tree {
	t.Helper()
	reply, err := c.request(t.Context(), http.MethodGet, c.url+path, nil)
	must(t, err)
	return parse(t, string(reply))
}

// stubResource has the server accept an operator's kind of object, with any content.
func (c *cluster) stubResource(t *testing.T, group, version, kind string) {
	t.Helper()
	plural := strings.ToLower(kind) + "s"
	must(t, c.send(t, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(
		`{metadata: {name: %[1]s.%[2]s}, spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [
		{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		plural, group, kind, version)))
	harness.Eventually(t, func() error {
		reply, err := c.request(t.Context(), http.MethodGet, c.url+"/apis/"+group+"/"+version, nil)
		if !bytes.Contains(reply, []byte(plural)) {
			return fmt.Errorf("%s are not served: %w", plural, err)
		}
		return nil
	})
}

// namespace enforces the restricted Pod Security level.
type namespace struct {
	*cluster
	name string
}

func (c *cluster) newNamespace(t *testing.T, name string) namespace {
	t.Helper()
	must(t, c.send(t, http.MethodPost, "/api/v1/namespaces",
		"metadata: {name: "+name+", labels: {pod-security.kubernetes.io/enforce: restricted}}"))
	return namespace{c, name}
}

// path is that of a resource of an API, such as "api/v1" and "pods".
func (n namespace) path(api, resource string) string {
	return "/" + api + "/namespaces/" + n.name + "/" + resource
}

func (n namespace) list(t *testing.T, api, resource string) []tree {
	t.Helper()
	return n.get(t, n.path(api, resource)).at("items").items()
}

// deploy returns the command that installs or upgrades a release.
func (n namespace) deploy(t *testing.T, release string, values ...string) *exec.Cmd {
	t.Helper()
	args := []string{"upgrade", "--install", release, chart, "--kubeconfig", n.kubeconfig, "--namespace", n.name}
	return helm(t, append(args, valuesFlags(t, values...)...)...)
}
