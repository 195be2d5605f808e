{{/*
What the workers, the check and the verify job have in common. Each template takes a set, with the chart's context under root.
*/}}

{{- define "tailrace.configMap" -}}
apiVersion: v1
kind: ConfigMap
{{ include "tailrace.metadata" (dict "root" .root "name" .name "labels" .labels "annotations" .hook) }}
data:
  tailrace.yaml: | {{- toYaml .config | nindent 4 }}
{{- end -}}

{{- define "tailrace.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "tailrace.metadata" (dict "root" .root "name" .name "labels" .labels "annotations" (merge dict (.hook | default dict) (.serviceAccount.annotations | default dict))) }}
automountServiceAccountToken: false
{{- end -}}

{{/* The chart's version is left out, so that a new chart alone restarts nothing. */}}
{{- define "tailrace.podMetadata" -}}
metadata:
  labels: {{- merge dict .selector (.podLabels | default dict) .labels | toYaml | nindent 4 }}
  annotations: {{- merge (dict "checksum/config" (toYaml .config | sha256sum)) (.podAnnotations | default dict) | toYaml | nindent 4 }}
{{- end -}}

{{/* Ends in the list of volumes, for the caller to add to. */}}
{{- define "tailrace.podSpec" -}}
serviceAccountName: {{ .serviceAccount.name | default .name | quote }}
automountServiceAccountToken: false
{{- /* A Service named tailrace-a--b would set TAILRACE_A__B_PORT, which Tailrace refuses as an unknown setting. */}}
enableServiceLinks: false
securityContext: {{- toYaml .podSecurityContext | nindent 2 }}
{{- range $key, $value := pick . "initContainers" "nodeSelector" "tolerations" "affinity" "priorityClassName" | merge (pick .root.Values "imagePullSecrets") }}
{{- with $value }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
volumes:
  - name: config
    configMap:
      name: {{ quote .name }}
  {{- range $folder, $secret := .secretMounts }}
  - name: secret-{{ $folder }}
    secret:
      secretName: {{ quote $secret }}
  {{- end }}
  {{- with .extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* Ends in the list of mounts, for the caller to add to. */}}
{{- define "tailrace.container" -}}
name: tailrace
{{- if .image.digest }}
image: {{ printf "%s@%s" .image.repository .image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" .image.repository (.image.tag | default (replace "+" "_" .root.Chart.AppVersion)) | quote }}
{{- end }}
imagePullPolicy: {{ .image.pullPolicy }}
{{- /* Where commands look for tailrace.yaml, so that those of kubectl exec need no -c. */}}
workingDir: /etc/tailrace
terminationMessagePolicy: FallbackToLogsOnError
{{- range $key, $value := pick . "env" "envFrom" "resources" "securityContext" }}
{{- with $value }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
volumeMounts:
  - name: config
    mountPath: /etc/tailrace
    readOnly: true
  {{- /* Whole volumes: the kubelet never updates a file that is mounted by subPath. */}}
  {{- range $folder, $secret := .secretMounts }}
  - name: secret-{{ $folder }}
    mountPath: /secrets/{{ $folder }}
    readOnly: true
  {{- end }}
  {{- with .extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "tailrace.spillVolume" -}}
- name: spill
  {{- if .spill.storageClassName }}
  ephemeral:
    volumeClaimTemplate:
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ quote .spill.storageClassName }}
        resources:
          requests:
            storage: {{ toJson .spill.size }}
  {{- else }}
  emptyDir:
    sizeLimit: {{ toJson .spill.size }}
  {{- end }}
{{- end -}}
