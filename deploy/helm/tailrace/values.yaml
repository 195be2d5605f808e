image:
  # Required. No image is published: build deploy/Dockerfile and push it to a registry of your own.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  # As sha256:..., which then decides instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What the objects' names start with, instead of RELEASE-tailrace.
fullnameOverride: ""

# One Deployment and one consumer group for each entry. An entry takes every key of defaults, and image.
# Maps are merged key by key. Anything else, a list too, replaces the default, and null removes it.
topicSets: {}
#  orders:
#    replicas: 2
#    config:
#      kafka:
#        group: orders-replica
#        topics: ["shop.sales.*"]

defaults:
  # tailrace.yaml, which goes into a ConfigMap: write secrets as ${file:PATH} or ${NAME}.
  # The chart sets http.listen and spill.directory and, unless they are given, memory and spill.limit.
  config: {}

  # Not used while keda is enabled.
  replicas: 1

  # Existing Secrets, as FOLDER: SECRET. Each key becomes the file /secrets/FOLDER/KEY, which follows the Secret.
  # Use them for the URLs, passwords and TLS files of the target, the source and Kafka.
  secretMounts: {}
  # As in a container. A change to a Secret that is read this way needs a restart.
  env: []
  envFrom: []

  # config.memory becomes 80% of limits.memory. ephemeral-storage follows spill.size unless it is given.
  resources:
    requests:
      cpu: 250m
    limits:
      memory: 512Mi

  spill:
    # The volume where changes wait on disk. config.spill.limit becomes 80% of it.
    size: 5Gi
    # Gives each pod a volume of this class, deleted with the pod, instead of an emptyDir on the node's disk.
    storageClassName: ""

  # Runs "tailrace check" before each install and upgrade, which a failure stops.
  check:
    enabled: false
    # Check the config alone, so that an outage or a blocked topic does not stop an upgrade.
    offline: false
    activeDeadlineSeconds: 240

  # Runs "tailrace verify" as a CronJob, with the set's config, Secrets, resources and spill volume. A difference fails the Job.
  verify:
    enabled: false
    schedule: "0 3 * * *"
    # The cluster's if empty.
    timeZone: ""
    # Whether to pass --source. auto does if config or env has source.url. The chart cannot see into envFrom.
    source: auto
    repair: false
    # More flags, and the topics if not all, such as [--json, shop.sales.orders].
    extraArgs: []
    activeDeadlineSeconds: 43200

  # Scales on the group's lag, with a KEDA ScaledObject.
  keda:
    enabled: false
    minReplicaCount: 1
    maxReplicaCount: 4
    # The lag, in records, that calls for one worker.
    lagThreshold: 100000
    # The TriggerAuthentication with which KEDA logs in to Kafka, as {name: ...}.
    authenticationRef: {}
    # Further keys of the Kafka trigger, or replacements for the chart's.
    metadata: {}
    # The ScaledObject's spec.advanced.
    advanced: {}

  podDisruptionBudget:
    enabled: true
    # At least 1, so that a node can be drained whatever the number of replicas.
    maxUnavailable: 1

  # A new worker joins the group before an old one leaves.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 5
  # A worker takes up to 25 seconds to write what it holds and leave its group.
  terminationGracePeriodSeconds: 40

  # The timing of the probes of /healthz and /readyz.
  livenessProbe:
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  readinessProbe:
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 3

  serviceAccount:
    # An existing account. If empty, each set gets its own.
    name: ""
    # For the accounts that the chart creates, such as an IAM role's.
    annotations: {}

  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

  # On all of a set's objects and pods.
  labels: {}
  # On the Deployment.
  annotations: {}
  podLabels: {}
  podAnnotations: {}

  nodeSelector: {}
  tolerations: []
  affinity: {}
  # One without a labelSelector gets that of its set's workers.
  topologySpreadConstraints: []
  priorityClassName: ""

  # As in a pod. With restartPolicy: Always, one is a sidecar, such as a database's proxy.
  initContainers: []
  extraVolumes: []
  extraVolumeMounts: []

# The next two need the Prometheus Operator. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  labels: {}
  # Added to every alert, to route it.
  alertLabels: {}
  # The names of alerts to leave out.
  disabledAlerts: []

# A ConfigMap for Grafana's sidecar. One release is enough: the dashboard shows them all.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
