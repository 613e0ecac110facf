{{- if .Values.dialout.enabled }}
{{- $name := include "ironyard.name" . }}
{{- $dialout := list . "dialout" }}
{{- $values := .Values.dialout }}
{{- $settings := .Files.Get "files/sshd_config" }}
{{- $keys := include "ironyard.authorizedKeys" . | trim }}
{{- $repository := required "Set dialout.image.repository to the image that you built from deploy/dialout/Containerfile." $values.image.repository }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-dialout
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $dialout | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ironyard.selector" $dialout | nindent 6 }}
  # sshd opens no connection, so no egress is allowed.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 2222}]
    # Each of these ports leads into a site, and asks for no password.
    - from:
        - podSelector:
            matchLabels: {{- include "ironyard.selector" (list . "worker") | nindent 14 }}
      ports:
        {{- range $values.sites }}
        - {port: {{ int .port }}}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dialout
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $dialout | nindent 4 }}
data:
  sshd_config: | {{- trim $settings | nindent 4 }}
  authorized_keys: | {{- $keys | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-dialout
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $dialout | nindent 4 }}
spec:
  # A site's proxy is only in the pod that the site dialled, so there must never be two.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "ironyard.selector" $dialout | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ironyard.labels" $dialout | nindent 8 }}
      # Only a restart ends the link of a site that was removed.
      annotations: {{ merge (dict "checksum/settings" (print $settings $keys | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "ironyard.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: sshd
          image: {{ printf "%s:%s" $repository ($values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/sbin/sshd, -D, -e, -f, /etc/ironyard-sshd/sshd_config]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: ssh, containerPort: 2222}
          # sshd logs each probe, so there is none after the first that succeeds.
          startupProbe:
            tcpSocket: {port: ssh}
            periodSeconds: 1
            failureThreshold: 60
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: settings, mountPath: /etc/ironyard-sshd, readOnly: true}
      volumes:
        - name: settings
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: {{ $name }}-dialout}
              - secret:
                  name: {{ quote $values.hostKeySecret.name }}
                  items: [{key: {{ quote $values.hostKeySecret.key }}, path: host_key}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-dialout
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $dialout | nindent 4 }}
  annotations: {{ toJson $values.service.annotations }}
spec:
  type: {{ $values.service.type }}
  {{- if ne $values.service.type "ClusterIP" }}
  # sshd then logs and limits each client by its own address, and not by a node's.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "ironyard.selector" $dialout | nindent 4 }}
  ports:
    - {name: ssh, port: {{ $values.service.port }}, targetPort: 2222}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-proxies
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $dialout | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- include "ironyard.selector" $dialout | nindent 4 }}
  ports:
    {{- range $values.sites }}
    - {name: socks-{{ int .port }}, port: {{ int .port }}}
    {{- end }}
{{- end }}
