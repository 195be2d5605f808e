package kubernetes_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

const (
	ordersConfig        = "ConfigMap/orders data tailrace.yaml "
	customersConfig     = "ConfigMap/customers data tailrace.yaml "
	ordersPod           = "Deployment/orders spec template spec "
	customersPod        = "Deployment/customers spec template spec "
	ordersContainer     = ordersPod + "containers 0 "
	customersContainer  = customersPod + "containers 0 "
	ordersVerifyPod     = "CronJob/orders--verify spec jobTemplate spec template spec "
	customersVerifyArgs = "CronJob/customers--verify spec jobTemplate spec template spec containers 0 args"
	ordersSelector      = `{app.kubernetes.io/name: tailrace, app.kubernetes.io/instance: shop,
		app.kubernetes.io/component: worker, tailrace/topic-set: orders}`
)

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, valuesFlags(t), valuesFlags(t, everyOption)} {
		_, err := output(helm(t, append([]string{"lint", "--strict", chart}, flags...)...))
		must(t, err)
	}
}

func TestRenders(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		values string
		want   expectations
	}{
		"the example": {"{}", expectations{
			"Deployment/orders spec replicas":                            "2",
			"Deployment/customers spec replicas":                         "1",
			"Deployment/orders spec strategy rollingUpdate":              "{maxSurge: 1, maxUnavailable: 0}",
			"Service/orders spec selector":                               ordersSelector,
			"PodDisruptionBudget/orders spec selector matchLabels":       ordersSelector,
			"PodDisruptionBudget/orders spec unhealthyPodEvictionPolicy": "AlwaysAllow",
			ordersConfig + "memory":                                      "819MiB",
			customersConfig + "memory":                                   "409MiB",
			ordersConfig + "spill":                                       "{directory: /spill, limit: 16384MiB}",
			ordersPod + "volumes 2":                                      "{name: spill, emptyDir: {sizeLimit: 20Gi}}",
			ordersPod + "enableServiceLinks":                             "false",
			ordersPod + "automountServiceAccountToken":                   "false",
			ordersPod + "terminationGracePeriodSeconds":                  "40",
			ordersPod + "securityContext runAsNonRoot":                   "true",
			ordersContainer + "image":                                    "registry.example.com/tailrace:dev",
			ordersContainer + "volumeMounts 1":                           "{name: secret-database, mountPath: /secrets/database, readOnly: true}",
			ordersContainer + "securityContext": "{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, " +
				"capabilities: {drop: [ALL]}}",
			ordersContainer + "resources": "{requests: {cpu: 250m, ephemeral-storage: 20736Mi}, " +
				"limits: {memory: 1Gi, ephemeral-storage: 20736Mi}}",
			"Job/orders--check spec template metadata labels": strings.Replace(ordersSelector, "worker", "check", 1),
			"ServiceMonitor/shop-tailrace":                    "null",
			"PrometheusRule/shop-tailrace":                    "null",
			"ScaledObject/orders":                             "null",
			"CronJob/orders--verify":                          "null",
		}},
		"false, 0, lists and null override, for one set": {`
defaults:
  replicas: 3
  podAnnotations: {a: shared, b: shared}
  tolerations: [{key: shared}]
  config: {target: {create: true}, spill: {threshold: 1MiB}, kafka: {start_from: latest}}
topicSets:
  customers:
    replicas: 0
    check: {enabled: false}
    podDisruptionBudget: {enabled: false}
    podAnnotations: {a: "", b: null}
    podSecurityContext: {runAsUser: null}
    tolerations: []
    strategy: {type: Recreate}
    image: {tag: canary}
    config: {target: {create: false}, spill: {threshold: 0}, kafka: {start_from: null, brokers: [other]}}
`, expectations{
			"Deployment/customers spec replicas":                        "0",
			"Deployment/customers spec strategy":                        "{type: Recreate}",
			"Deployment/customers spec template metadata annotations a": `""`,
			"Deployment/customers spec template metadata annotations b": "null",
			"Deployment/orders spec template metadata annotations b":    "shared",
			"Job/customers--check":                                      "null",
			"Job/orders--check kind":                                    "Job",
			"PodDisruptionBudget/customers":                             "null",
			customersPod + "tolerations":                                "null",
			ordersPod + "tolerations":                                   "[{key: shared}]",
			customersPod + "securityContext runAsUser":                  "null",
			ordersPod + "securityContext runAsUser":                     "65532",
			customersContainer + "image":                                "registry.example.com/tailrace:canary",
			ordersContainer + "image":                                   "registry.example.com/tailrace:dev",
			customersConfig + "target create":                           "false",
			ordersConfig + "target create":                              "true",
			customersConfig + "spill threshold":                         "0",
			customersConfig +
				"kafka": "{brokers: [other], group: customers-replica, topics: [shop.crm.customers]}",
			ordersConfig + "kafka start_from": "latest",
		}},
		"config is unharmed": {`
topicSets:
  orders:
    config:
      kafka: {group: "0123", topics: ["1e3", "no", "null", "1.10", "0x1F", "2026-01-31", "!a", "*"]}
      unavailable_value_placeholder: '{{ .Values }} $${x} # é: "q" \n'
      spill: {threshold: -1, limit: 17179869184}
      dead_letter: {limit: 10000000}
      tables:
        - topic: a
          columns: {"*_at": {type: timestamp}, "*_id": {type: uuid}, "a.b": {from: $time}, "007": {drop: true}}
          sql:
            delete: "DELETE\tFROM t  \n  WHERE id = :id"
            upsert: |
              INSERT INTO t
              ---
              VALUES (:id)
`, expectations{
			ordersConfig + "kafka group":                   `"0123"`,
			ordersConfig + "kafka topics":                  `["1e3", "no", "null", "1.10", "0x1F", "2026-01-31", "!a", "*"]`,
			ordersConfig + "unavailable_value_placeholder": `'{{ .Values }} $${x} # é: "q" \n'`,
			ordersConfig + "target table":                  `"{schema}.{table}"`,
			ordersConfig + "target password":               `"${file:/secrets/database/password}"`,
			ordersConfig + "spill":                         "{directory: /spill, threshold: -1, limit: 17179869184}",
			ordersConfig + "dead_letter limit":             "10000000",
			ordersConfig +
				"tables 0 columns": `{"*_at": {type: timestamp}, "*_id": {type: uuid}, "a.b": {from: $time}, "007": {drop: true}}`,
			ordersConfig +
				"tables 0 sql": `{delete: "DELETE\tFROM t  \n  WHERE id = :id", upsert: "INSERT INTO t\n---\nVALUES (:id)\n"}`,
		}},
		"sizes in other units": {`
topicSets:
  orders: {resources: {limits: {memory: 1.5Gi}, requests: {ephemeral-storage: 30Gi}}, spill: {size: 10G}}
  customers: {resources: {limits: {memory: 1073741824}}, spill: {size: 10737418240, storageClassName: fast}}
`, expectations{
			ordersConfig + "memory":                                "1228MiB",
			ordersConfig + "spill limit":                           "7629MiB",
			ordersContainer + "resources limits ephemeral-storage": "30720Mi",
			customersConfig + "memory":                             "819MiB",
			customersConfig + "spill limit":                        "8192MiB",
			customersContainer + "resources limits":                "{memory: 1073741824, ephemeral-storage: 256Mi}",
			customersPod + "volumes 2 ephemeral volumeClaimTemplate spec": "{accessModes: [ReadWriteOnce], storageClassName: fast, " +
				"resources: {requests: {storage: 10737418240}}}",
		}},
		"memory of one's own, or without a limit": {`
topicSets:
  orders: {config: {memory: 256 MB}}
  customers: {resources: {limits: {memory: null}}}
`, expectations{
			ordersConfig + "memory":                        "256 MB",
			customersConfig + "memory":                     "null",
			customersContainer + "resources limits memory": "null",
		}},
		"a later file removes a set": {"topicSets: {customers: null}", expectations{
			"Deployment/customers":   "null",
			"Deployment/orders kind": "Deployment",
		}},
		"one group name in two Kafka clusters": {"topicSets: {orders: {config: {kafka: {group: customers-replica, brokers: [other]}}}}",
			expectations{
				ordersConfig + "kafka group": "customers-replica",
			}},
		"a set repeats the shared entry that hides": {`
defaults: {config: {tables: [&hide {topic: "*", columns: {ssn: {drop: true}}}]}}
topicSets: {customers: {config: {tables: [*hide, {topic: a, name: b}]}}}
`, expectations{
			ordersConfig + "tables 0 columns":    "{ssn: {drop: true}}",
			customersConfig + "tables 0 columns": "{ssn: {drop: true}}",
		}},
		"a URL from a Secret, an existing account and an offline check": {`
image: {digest: "sha256:` + strings.Repeat("a", 64) + `"}
defaults:
  config: {target: {url: null}}
  envFrom: [{secretRef: {name: target}}]
  serviceAccount: {name: ours}
  check: {offline: true}
`, expectations{
			ordersContainer + "envFrom":                               "[{secretRef: {name: target}}]",
			ordersContainer + "image":                                 "registry.example.com/tailrace@sha256:" + strings.Repeat("a", 64),
			ordersPod + "serviceAccountName":                          "ours",
			"ServiceAccount/orders":                                   "null",
			"ServiceAccount/orders--check":                            "null",
			"Job/orders--check spec template spec serviceAccountName": "ours",
			"Job/orders--check spec template spec containers 0 args":  "[check, --offline, -c, /etc/tailrace/tailrace.yaml]",
		}},
		"verify, with a source from a Secret and without one": {`
defaults: {verify: {enabled: true}}
topicSets:
  orders:
    verify: {repair: true, schedule: "@weekly", timeZone: Europe/Berlin, extraArgs: [--json, shop.sales.orders]}
    secretMounts: {source: reader}
    config: {source: {url: "${file:/secrets/source/url}", tls: {ca_file: /secrets/source/ca.crt}}}
`, expectations{
			"CronJob/orders--verify spec schedule":                                  `"@weekly"`,
			"CronJob/orders--verify spec timeZone":                                  "Europe/Berlin",
			"CronJob/orders--verify spec concurrencyPolicy":                         "Forbid",
			"CronJob/orders--verify spec jobTemplate spec backoffLimit":             "0",
			"CronJob/orders--verify spec jobTemplate spec template metadata labels": strings.Replace(ordersSelector, "worker", "verify", 1),
			"Service/orders spec selector":                                          ordersSelector,
			ordersVerifyPod + "containers 0 args": "[verify, --source, --repair, -c, /etc/tailrace/tailrace.yaml, " +
				"--json, shop.sales.orders]",
			ordersVerifyPod + "volumes": `[{name: config, configMap: {name: shop-tailrace-orders}},
				{name: secret-database, secret: {secretName: replica-login}}, {name: secret-source, secret: {secretName: reader}},
				{name: spill, emptyDir: {sizeLimit: 20Gi}}]`,
			ordersVerifyPod + "containers 0 volumeMounts 3":                         "{name: spill, mountPath: /spill}",
			ordersVerifyPod + "containers 0 securityContext readOnlyRootFilesystem": "true",
			ordersVerifyPod + "serviceAccountName":                                  "shop-tailrace-orders",
			ordersContainer + "volumeMounts 2 mountPath":                            "/secrets/source",
			customersVerifyArgs: "[verify, -c, /etc/tailrace/tailrace.yaml]",
		}},
		"verify, with a source from env that one set leaves out": {`
defaults: {verify: {enabled: true}}
topicSets:
  orders: {verify: {source: false}, config: {source: {url: "postgres://reader@primary/shop"}}}
  customers: {env: [{name: TAILRACE_SOURCE__URL, valueFrom: {secretKeyRef: {name: reader, key: url}}}]}
`, expectations{
			ordersVerifyPod + "containers 0 args": "[verify, -c, /etc/tailrace/tailrace.yaml]",
			customersVerifyArgs:                   "[verify, --source, -c, /etc/tailrace/tailrace.yaml]",
		}},
		"KEDA over TLS, without a login": {"topicSets: {orders: {keda: {enabled: true, metadata: {tls: enable}}, " +
			"config: {kafka: {tls: {enabled: true}}}}}", expectations{
			"ScaledObject/orders spec triggers 0 metadata tls": "enable",
		}},
		"every option": {everyOption, expectations{
			"Deployment/orders spec replicas":    "null",
			"Deployment/customers spec replicas": "1",
			"ScaledObject/orders spec": `{scaleTargetRef: {name: shop-tailrace-orders}, minReplicaCount: 1, maxReplicaCount: 4,
				advanced: {restoreToOriginalReplicaCount: true},
				triggers: [{type: kafka, authenticationRef: {name: kafka}, metadata: {bootstrapServers: "a.kafka:9092,b.kafka:9093",
				consumerGroup: orders-replica, lagThreshold: "5000000", offsetResetPolicy: earliest, excludePersistentLag: "true", tls: enable}}]}`,
			"ServiceMonitor/shop-tailrace spec": `{selector: {matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/instance: shop}},
				endpoints: [{port: http, path: /metrics, interval: 30s, metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]}]}`,
			"ServiceMonitor/shop-tailrace metadata labels release":               "prometheus",
			"Service/orders metadata labels team":                                "data",
			"Service/orders spec ports 0 name":                                   "http",
			"ServiceAccount/orders metadata annotations":                         "{example.com/role: writer}",
			"ServiceAccount/orders--check metadata annotations example.com/role": "writer",
			ordersPod + "topologySpreadConstraints 0 labelSelector matchLabels":  ordersSelector,
			ordersPod + "imagePullSecrets":                                       "[{name: registry}]",
			ordersVerifyPod + "affinity":                                         "null",
			customersVerifyArgs:                                                  "[verify, --source, -c, /etc/tailrace/tailrace.yaml]",
			"Job/orders--check spec template spec affinity":                      "null",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.want.check(t, render(t, c.values))
		})
	}
}

// everyOption turns on what the example leaves off.
const everyOption = `
imagePullSecrets: [{name: registry}]
serviceMonitor: {enabled: true, labels: {release: prometheus}, metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]}
prometheusRule: {enabled: true, alertLabels: {team: data}, disabledAlerts: [TailraceRebalancing]}
dashboard: {enabled: true, annotations: {grafana_folder: Data}}
defaults:
  verify: {enabled: true, source: true, timeZone: Etc/UTC}
  labels: {team: data}
  annotations: {example.com/reload: "true"}
  podLabels: {egress: kafka}
  serviceAccount: {annotations: {example.com/role: writer}}
  nodeSelector: {kubernetes.io/os: linux}
  priorityClassName: system-cluster-critical
  tolerations: [{key: spot, operator: Exists}]
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname,
      labelSelector: {matchLabels: {team: data}}}]}}
  extraVolumes: [{name: roots, configMap: {name: roots}}]
  extraVolumeMounts: [{name: roots, mountPath: /roots}]
  initContainers:
    - {name: proxy, image: registry.example.com/proxy, restartPolicy: Always,
       securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
topicSets:
  orders:
    config: {kafka: {brokers: "a.kafka, b.kafka:9093"}}
    spill: {storageClassName: fast}
    podDisruptionBudget: {maxUnavailable: 25%}
    keda: {enabled: true, lagThreshold: 5000000, authenticationRef: {name: kafka}, metadata: {tls: enable},
      advanced: {restoreToOriginalReplicaCount: true}}
`

func TestManualExamplesRender(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/kubernetes.md")
	must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		render(t, example[1])
	}
}
