{{- $name := include "ironyard.name" . }}
{{- $worker := list . "worker" }}
{{- $tls := .Values.temporal.tls }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-worker
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $worker | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-worker
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $worker | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  # A worker must never run a workflow that a newer release has begun, so the old ones stop first.
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "ironyard.selector" $worker | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ironyard.labels" $worker | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "ironyard.pod" . | nindent 6 }}
      {{- include "ironyard.spread" $worker | nindent 6 }}
      serviceAccountName: {{ $name }}-worker
      automountServiceAccountToken: {{ .Values.controller.enabled }}
      containers:
        - name: worker
          args: [worker]
          {{- include "ironyard.container" . | nindent 10 }}
          {{- include "ironyard.probes" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8001}
          resources: {{ toJson .Values.worker.resources }}
          env:
            - {name: IRONYARD_WORKER_PROBE_PORT, value: "8001"}
            {{- if kindIs "bool" $tls.enabled }}
            - {name: IRONYARD_TEMPORAL_TLS, value: {{ quote $tls.enabled }}}
            {{- end }}
            {{- with $tls.serverName }}
            - {name: IRONYARD_TEMPORAL_TLS_SERVER_NAME, value: {{ quote . }}}
            {{- end }}
            {{- if $tls.caSecret.name }}
            - {name: IRONYARD_TEMPORAL_TLS_CA, value: /etc/ironyard/temporal-ca/ca.crt}
            {{- end }}
            {{- if $tls.clientSecretName }}
            - {name: IRONYARD_TEMPORAL_TLS_CERT, value: /etc/ironyard/temporal-client/tls.crt}
            - {name: IRONYARD_TEMPORAL_TLS_KEY, value: /etc/ironyard/temporal-client/tls.key}
            {{- end }}
            {{- if .Values.temporal.apiKeySecret.name }}
            - name: IRONYARD_TEMPORAL_API_KEY
              valueFrom: {secretKeyRef: {{ toJson .Values.temporal.apiKeySecret }}}
            {{- end }}
            {{- include "ironyard.env" . | nindent 12 }}
          volumeMounts:
            {{- include "ironyard.mounts" . | nindent 12 }}
            {{- if $tls.caSecret.name }}
            - {name: temporal-ca, mountPath: /etc/ironyard/temporal-ca, readOnly: true}
            {{- end }}
            {{- if $tls.clientSecretName }}
            - {name: temporal-client, mountPath: /etc/ironyard/temporal-client, readOnly: true}
            {{- end }}
      volumes:
        {{- include "ironyard.volumes" . | nindent 8 }}
        {{- if $tls.caSecret.name }}
        - name: temporal-ca
          secret:
            secretName: {{ quote $tls.caSecret.name }}
            items: [{key: {{ quote $tls.caSecret.key }}, path: ca.crt}]
        {{- end }}
        {{- with $tls.clientSecretName }}
        - name: temporal-client
          secret: {secretName: {{ quote . }}}
        {{- end }}
