{{- $name := include "ironyard.name" . }}
{{- $web := list . "web" }}
{{- if and (hasPrefix "https://" .Values.publicUrl) (not .Values.trustedProxies) }}
{{- fail "Set trustedProxies to the addresses of the proxies that end TLS, or every page will redirect to itself." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-web
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $web | nindent 4 }}
spec:
  replicas: {{ .Values.web.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "ironyard.selector" $web | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ironyard.labels" $web | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "ironyard.pod" . | nindent 6 }}
      {{- include "ironyard.spread" $web | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: web
          args: [web]
          {{- include "ironyard.container" . | nindent 10 }}
          {{- include "ironyard.probes" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8000}
          lifecycle:
            # Requests still arrive until the proxies have heard that the pod is going.
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson .Values.web.resources }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # A client inside the cluster may send the pod's address or the service's name as Host.
            {{- $service := printf "%s.%s" $name .Release.Namespace }}
            {{- $own := list "$(POD_IP)" "[$(POD_IP)]" $name $service (print $service ".svc") (print $service ".svc.cluster.local") }}
            - name: IRONYARD_ALLOWED_HOSTS
              value: {{ concat $own .Values.allowedHosts | join "," | quote }}
            - name: IRONYARD_TRUSTED_PROXIES
              value: {{ join "," .Values.trustedProxies | quote }}
            - name: IRONYARD_TEMPORAL_UI_URL
              value: {{ .Values.temporal.uiUrl | quote }}
            {{- include "ironyard.env" . | nindent 12 }}
          volumeMounts: {{- include "ironyard.mounts" . | nindent 12 }}
      volumes: {{- include "ironyard.volumes" . | nindent 8 }}
