{{- range include "tailrace.sets" . | fromJsonArray }}
{{- $set := set . "root" $ }}
---
{{ include "tailrace.configMap" $set }}
{{- if not .serviceAccount.name }}
---
{{ include "tailrace.serviceAccount" $set }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "tailrace.metadata" $set }}
spec:
  {{- if not .keda.enabled }}
  replicas: {{ int .replicas }}
  {{- end }}
  minReadySeconds: {{ int .minReadySeconds }}
  strategy: {{- eq .strategy.type "Recreate" | ternary (pick .strategy "type") .strategy | toYaml | nindent 4 }}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    {{- include "tailrace.podMetadata" $set | nindent 4 }}
    spec:
      terminationGracePeriodSeconds: {{ int .terminationGracePeriodSeconds }}
      {{- with .topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ set . "labelSelector" (.labelSelector | default (dict "matchLabels" $set.selector)) | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - args: [run, -c, /etc/tailrace/tailrace.yaml]
          ports:
            - name: http
              containerPort: 9464
          livenessProbe: {{- merge (dict "httpGet" (dict "path" "/healthz" "port" "http")) .livenessProbe | toYaml | nindent 12 }}
          readinessProbe: {{- merge (dict "httpGet" (dict "path" "/readyz" "port" "http")) .readinessProbe | toYaml | nindent 12 }}
          {{- include "tailrace.container" $set | nindent 10 }}
            - name: spill
              mountPath: /spill
      {{- include "tailrace.podSpec" $set | nindent 6 }}
        {{- include "tailrace.spillVolume" $set | nindent 8 }}
---
apiVersion: v1
kind: Service
{{ include "tailrace.metadata" (omit $set "annotations") }}
spec:
  {{- /* It balances nothing. It lists the pods for Prometheus, which must see those that are not ready too. */}}
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - name: http
      port: 9464
      targetPort: http
{{- if .podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tailrace.metadata" (omit $set "annotations") }}
spec:
  maxUnavailable: {{ toJson .podDisruptionBudget.maxUnavailable }}
  {{- /* Workers that cannot reach Kafka are not ready, and must not hold up a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
{{- end }}
{{- end }}
