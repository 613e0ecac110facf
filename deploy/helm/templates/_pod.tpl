{{/* What the web, worker and migration pods share. */}}

{{- define "ironyard.pod" -}}
# A Service named "ironyard" would otherwise set IRONYARD_PORT.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "ironyard.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "ironyard.selector" . | nindent 8 }}
{{- end }}

{{- define "ironyard.container" -}}
{{- $repository := required "Set image.repository to the image that you built from deploy/Containerfile." .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "ironyard.volumes" -}}
# In memory, because the keys of kubeconfigs pass through it.
- {name: tmp, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
{{- range .Values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "ironyard.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- range .Values.extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "ironyard.env" -}}
- name: IRONYARD_DATABASE_URL
  valueFrom: {secretKeyRef: {{ toJson .Values.database.urlSecret }}}
- name: IRONYARD_ENCRYPTION_KEYS
  valueFrom: {secretKeyRef: {{ toJson .Values.encryptionKeysSecret }}}
- name: IRONYARD_DATABASE_POOL_SIZE
  value: {{ .Values.database.poolSize | quote }}
- name: IRONYARD_LISTEN
  value: {{ .Values.listen | quote }}
- name: IRONYARD_PUBLIC_URL
  value: {{ required "Set publicUrl to where people will reach Ironyard." .Values.publicUrl | quote }}
- name: IRONYARD_TEMPORAL_ADDRESS
  value: {{ required "Set temporal.address to the HOST:PORT of your Temporal." .Values.temporal.address | quote }}
- name: IRONYARD_TEMPORAL_NAMESPACE
  value: {{ .Values.temporal.namespace | quote }}
- name: IRONYARD_TEMPORAL_TASK_QUEUE
  value: {{ .Values.temporal.taskQueue | quote }}
{{- range .Values.extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* A process opens its port only once the database is there and migrated, so it gets ten minutes for that. */}}
{{- define "ironyard.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
{{- end }}
