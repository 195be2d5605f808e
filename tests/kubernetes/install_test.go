package kubernetes_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
)

const (
	withoutCheck = "defaults: {check: {enabled: false}}"
	withVerify   = `
defaults: {verify: {enabled: true, repair: true}}
topicSets:
  orders:
    verify: {extraArgs: [--idle]}
    secretMounts: {source: shop-reader}
    config: {source: {url: "${file:/secrets/source/url}", password: "${file:/secrets/source/password}"}}`
)

func TestInCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for name, test := range map[string]func(*testing.T, namespace){
		"example":    exampleReplicates,
		"options":    everyOptionIsAdmitted,
		"names":      oddNamesAreAdmitted,
		"privileged": privilegedPodIsRefused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c.newNamespace(t, name))
		})
	}
}

// exampleReplicates follows the example through an install, two upgrades, a repair from the source by the CronJob and a node's drain.
func exampleReplicates(t *testing.T, ns namespace) {
	s := newShop(t)
	s.change(t)
	secrets := ns.path("api/v1", "secrets")
	must(t, ns.send(t, http.MethodPost, secrets, "{metadata: {name: replica-login}, stringData: {password: "+password+"}}"))
	must(t, ns.send(t, http.MethodPost, secrets, "{metadata: {name: hashing}, stringData: {pepper: "+pepper+"}}"))
	must(t, ns.send(t, http.MethodPost, secrets,
		"{metadata: {name: shop-reader}, stringData: {url: 'postgres://reader@replica.databases.svc:5432/shop', password: "+readerPassword+"}}"))
	n := &node{namespace: ns, addresses: s.addresses, workers: map[string]*harness.Worker{}}

	notes, err := n.serve(t, ns.deploy(t, "shop", withVerify))
	if err != nil || len(n.checks) != 2 {
		t.Fatalf("install: %v, after the checks %+v", err, n.checks)
	}
	n.checks[0].Want(t, 0, "shop.crm.customers -> crm.customers")
	n.checks[1].Want(t, 0, "shop.sales.orders -> sales.orders")
	if !strings.Contains(notes, "deployment/shop-tailrace-orders -- tailrace status") || strings.Contains(notes, "WARNING") {
		t.Errorf("the notes are:\n%s", notes)
	}
	installed := n.settle(t) // one of customers, then two of orders
	if len(installed) != 3 {
		t.Fatalf("the pods are %v, want three", installed)
	}
	s.waitEqual(t)

	_, err = n.serve(t, ns.deploy(t, "shop", "topicSets: {customers: {config: {target: {connections: 0}}}}"))
	wantRefusal(t, err, "pre-upgrade hooks failed")
	n.checks[2].Want(t, 2, "target.connections")
	expectations{"data tailrace.yaml target connections": "null"}.check(t, ns.get(t, ns.path("api/v1", "configmaps/shop-tailrace-customers")))

	_, err = n.serve(t, ns.deploy(t, "shop", withVerify, "topicSets: {customers: {config: {target: {connections: 2}}}}"))
	must(t, err)
	upgraded := n.settle(t)
	if upgraded[0] == installed[0] || !slices.Equal(upgraded[1:], installed[1:]) {
		t.Fatalf("the pods went from %v to %v, want a new one for customers alone", installed, upgraded)
	}
	s.change(t)
	s.waitEqual(t)

	s.expected.Exec(t, "UPDATE sales.orders SET item = 'only at the source' WHERE id = 1")
	n.runCronJob(t, "shop-tailrace-orders--verify").Want(t, 0)
	s.waitEqual(t)

	evict := func(pod string) error {
		return ns.send(t, http.MethodPost, ns.path("api/v1", "pods/"+pod+"/eviction"),
			"{apiVersion: policy/v1, kind: Eviction, metadata: {name: "+pod+"}}")
	}
	harness.Eventually(t, func() error { return evict(upgraded[0]) })
	harness.Eventually(t, func() error { return evict(upgraded[1]) })
	wantRefusal(t, evict(upgraded[2]), "disruption budget")
}

func everyOptionIsAdmitted(t *testing.T, ns namespace) {
	ns.stubResource(t, "monitoring.coreos.com", "v1", "ServiceMonitor")
	ns.stubResource(t, "monitoring.coreos.com", "v1", "PrometheusRule")
	ns.stubResource(t, "keda.sh", "v1alpha1", "ScaledObject")
	notes := installIdle(t, ns, "shop", 2, everyOption, "topicSets: {customers: {config: {target: {password: plain}}}}")
	if strings.Count(notes, "holds a secret as plain text") != 1 {
		t.Errorf("the notes must warn of one password, and are:\n%s", notes)
	}
}

func oddNamesAreAdmitted(t *testing.T, ns namespace) {
	long := strings.Repeat("long", 20)
	names := []string{"A_b", "a.b", "a-b", "a-b--check", "2024", "заказы", long + "1", long + "2"}
	values := withoutCheck + "\ntopicSets:\n  orders: null\n  customers: null\n"
	for i, name := range names {
		values += fmt.Sprintf("  %q: {check: {enabled: %t}, config: {kafka: {group: g%d, topics: [t]}}}\n", name, name == long+"1", i)
	}
	installIdle(t, ns, "shop", len(names), values, "defaults: {verify: {enabled: true}}")
	installIdle(t, ns, "1.release-"+long[:43], len(names), values)
}

// installIdle installs a release of so many sets, lets its checks pass unrun, and waits until each set has a pod.
func installIdle(t *testing.T, ns namespace, release string, sets int, values ...string) (notes string) {
	t.Helper()
	notes, err := during(t, ns.deploy(t, release, values...), func() {
		for _, pod := range ns.list(t, "api/v1", "pods?labelSelector=app.kubernetes.io/component=check&fieldSelector=status.phase=Pending") {
			must(t, ns.send(t, http.MethodPatch, ns.path("api/v1", "pods/"+pod.text("metadata name")+"/status"), "status: {phase: Succeeded}"))
		}
	})
	must(t, err)
	harness.Eventually(t, func() error {
		admitted := map[string]bool{}
		for _, pod := range ns.list(t, "api/v1", "pods?labelSelector=app.kubernetes.io/component=worker,app.kubernetes.io/instance="+release) {
			admitted[pod.text("metadata labels tailrace/topic-set")] = true
		}
		if len(admitted) != sets {
			return fmt.Errorf("only %v have pods, of %d sets", admitted, sets)
		}
		return nil
	})
	return notes
}

// privilegedPodIsRefused is the control: Helm installs a Deployment whatever its pods, so only they prove anything.
func privilegedPodIsRefused(t *testing.T, ns namespace) {
	_, err := output(ns.deploy(t, "shop", withoutCheck, "defaults: {securityContext: {allowPrivilegeEscalation: true}}"))
	must(t, err)
	harness.Eventually(t, func() error {
		status := ns.get(t, ns.path("apis/apps/v1", "deployments/shop-tailrace-orders")).at("status").String()
		if !strings.Contains(status, `violates PodSecurity \"restricted`) {
			return errors.New(status)
		}
		return nil
	})
	if pods := ns.list(t, "api/v1", "pods"); len(pods) > 0 {
		t.Fatalf("%d pods were admitted", len(pods))
	}
}
