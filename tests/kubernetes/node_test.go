package kubernetes_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

// node stands in for a kubelet. It runs the real binary for each pod of a namespace, with the pod's files, arguments
// and environment, in which it changes only addresses and mount paths.
type node struct {
	namespace
	addresses []string                   // in pairs: the cluster's, then the test's
	workers   map[string]*harness.Worker // by their pods' names
	checks    []harness.Result
}

// serve runs pods until a command has ended, and returns its output.
func (n *node) serve(t *testing.T, cmd *exec.Cmd) (string, error) {
	t.Helper()
	return during(t, cmd, func() { n.sync(t) })
}

// settle runs pods until every Deployment is rolled out, and returns their names in order.
func (n *node) settle(t *testing.T) []string {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		for _, d := range n.list(t, "apis/apps/v1", "deployments") {
			want := d.text("spec replicas")
			if d.text("status observedGeneration") != d.text("metadata generation") ||
				d.text("status replicas") != want || d.text("status updatedReplicas") != want || d.text("status readyReplicas") != want {
				err = errors.Join(err, fmt.Errorf("%s is not rolled out: %v", d.text("metadata name"), d.at("status")))
			}
		}
		n.sync(t)
		return err
	})
	return slices.Sorted(maps.Keys(n.workers))
}

// runCronJob does what `kubectl create job --from` does, and returns the result of the Job's pod.
func (n *node) runCronJob(t *testing.T, name string) harness.Result {
	t.Helper()
	spec, before := n.get(t, n.path("apis/batch/v1", "cronjobs/"+name)).at("spec jobTemplate spec"), len(n.checks)
	must(t, n.send(t, http.MethodPost, n.path("apis/batch/v1", "jobs"), fmt.Sprintf("{metadata: {name: by-hand}, spec: %v}", spec)))
	harness.Eventually(t, func() error {
		n.sync(t)
		if len(n.checks) == before {
			return errors.New("the Job has no pod")
		}
		return nil
	})
	return n.checks[before]
}

// sync starts the pods that are new, and stops those that are gone.
func (n *node) sync(t *testing.T) {
	t.Helper()
	gone := maps.Clone(n.workers)
	for _, pod := range n.list(t, "api/v1", "pods") {
		name := pod.text("metadata name")
		delete(gone, name)
		if pod.text("status phase") == "Pending" {
			must(t, n.send(t, http.MethodPatch, n.path("api/v1", "pods/"+name+"/status"), "status: "+n.run(t, pod)))
		}
	}
	for name, worker := range gone {
		worker.Signal(t, syscall.SIGTERM)
		worker.WantExit(t, 0)
		delete(n.workers, name)
	}
}

// run returns a pod's status, once it has ended or is ready.
func (n *node) run(t *testing.T, pod tree) string {
	t.Helper()
	process := n.start(t, pod)
	if pod.text("spec restartPolicy") == "Never" {
		result := process.Result(t)
		n.checks = append(n.checks, result)
		if result.Code != 0 {
			return "{phase: Failed}"
		}
		return "{phase: Succeeded}"
	}
	for _, probe := range []string{"livenessProbe", "readinessProbe"} {
		request := pod.at("spec containers 0 " + probe + " httpGet")
		if request.text("port") != pod.text("spec containers 0 ports 0 name") {
			t.Fatalf("the %s asks another port than the container's: %v", probe, request)
		}
		harness.Eventually(t, func() error {
			if status, body := process.Get(t, request.text("path")); status != http.StatusOK {
				return fmt.Errorf("%s: status %d: %s", probe, status, body)
			}
			return nil
		})
	}
	n.workers[pod.text("metadata name")] = process
	return `{phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]}`
}

func (n *node) start(t *testing.T, pod tree) *harness.Worker {
	t.Helper()
	container, root := pod.at("spec containers 0"), t.TempDir()
	changes, files := slices.Clone(n.addresses), map[string]string{}
	for _, mount := range container.at("volumeMounts").items() {
		path := mount.text("mountPath")
		changes = append(changes, path, root+path)
		must(t, os.MkdirAll(root+path, 0o700))
		for name, text := range n.volumeFiles(t, pod, mount.text("name")) {
			files[filepath.Join(path, name)] = text
		}
	}
	var args, env []string
	for _, arg := range container.at("args").items() {
		args = append(args, arg.node.Value)
	}
	if port := container.text("ports 0 containerPort"); port != "" {
		// Only an address without a host takes in the pod's own, where probes and scrapes arrive.
		listen := parse(t, files[args[slices.Index(args, "-c")+1]]).text("http listen")
		if want := net.JoinHostPort("", port); listen != want {
			t.Fatalf("the worker would listen on %q, want %q", listen, want)
		}
		changes = append(changes, listen, "127.0.0.1:0")
	}

	change := strings.NewReplacer(changes...).Replace
	for path, text := range files {
		writeFile(t, root+path, change(text))
	}
	for i, arg := range args {
		args[i] = change(arg)
	}
	for _, variable := range container.at("env").items() {
		value := variable.text("value")
		if source := variable.at("valueFrom secretKeyRef"); source.text("name") != "" {
			value = n.secret(t, source.text("name"))[source.text("key")]
		}
		env = append(env, variable.text("name")+"="+change(value))
	}
	return harness.Start(t, env, args...)
}

// volumeFiles fails the test if the volume's ConfigMap or Secret does not exist by now.
func (n *node) volumeFiles(t *testing.T, pod tree, name string) map[string]string {
	t.Helper()
	volumes := pod.at("spec volumes").items()
	volume := volumes[slices.IndexFunc(volumes, func(v tree) bool { return v.text("name") == name })]
	if secret := volume.text("secret secretName"); secret != "" {
		return n.secret(t, secret)
	}
	files := map[string]string{}
	if configMap := volume.text("configMap name"); configMap != "" {
		for key, text := range n.get(t, n.path("api/v1", "configmaps/"+configMap)).at("data").entries() {
			files[key] = text.node.Value
		}
	}
	return files
}

func (n *node) secret(t *testing.T, name string) map[string]string {
	t.Helper()
	values := map[string]string{}
	for key, encoded := range n.get(t, n.path("api/v1", "secrets/"+name)).at("data").entries() {
		value, err := base64.StdEncoding.DecodeString(encoded.node.Value)
		must(t, err)
		values[key] = string(value)
	}
	return values
}
