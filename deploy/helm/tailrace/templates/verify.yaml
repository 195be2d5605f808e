{{- /*
The job uses its set's config and account. Its labels keep it out of the workers' Service and disruption budget.
*/}}
{{- range include "tailrace.sets" . | fromJsonArray }}
{{- if dig "verify" "enabled" false . }}
{{- /* A CronJob's name may have 52 characters. */}}
{{- $name := le (len .name) 44 | ternary .name (printf "%s-%s" (trunc 35 .name | trimSuffix "-") (sha256sum .name | trunc 8)) }}
{{- $component := dict "app.kubernetes.io/component" "verify" }}
{{- include "tailrace.overlay" (list . (dict "selector" $component "labels" $component)) }}
{{- $_ := set . "affinity" (pick (.affinity | default dict) "nodeAffinity") }}
{{- $set := set . "root" $ }}

{{- $source := dig "source" "auto" .verify }}
{{- if eq (toString $source) "auto" }}
  {{- $source = dig "config" "source" "url" "" . }}
  {{- range .env }}
    {{- $source = or $source (eq .name "TAILRACE_SOURCE__URL") }}
  {{- end }}
{{- end }}
{{- $args := list "verify" (and $source "--source") (and .verify.repair "--repair") "-c" "/etc/tailrace/tailrace.yaml" | compact }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "tailrace.metadata" (dict "root" $ "name" (print $name "--verify") "labels" .labels) }}
spec:
  schedule: {{ .verify.schedule | required (printf "topic set %q: verify.schedule is required" .key) | quote }}
  {{- with .verify.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  {{- /* A run that is later than this is left out, so that it does not start in the busiest hours. */}}
  startingDeadlineSeconds: 3600
  jobTemplate:
    metadata:
      labels: {{- toYaml .labels | nindent 8 }}
    spec:
      {{- /* A difference must show as a failed Job, and not cost another read of every table. */}}
      backoffLimit: 0
      {{- with .verify.activeDeadlineSeconds }}
      activeDeadlineSeconds: {{ int . }}
      {{- end }}
      template:
        {{- include "tailrace.podMetadata" $set | nindent 8 }}
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: {{ int .terminationGracePeriodSeconds }}
          containers:
            - args: {{ concat $args (.verify.extraArgs | default list) | toJson }}
              {{- include "tailrace.container" $set | nindent 14 }}
                - name: spill
                  mountPath: /spill
          {{- include "tailrace.podSpec" $set | nindent 10 }}
            {{- include "tailrace.spillVolume" $set | nindent 12 }}
{{- end }}
{{- end }}
