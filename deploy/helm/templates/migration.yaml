{{- $migration := list . "migration" }}
# It runs before anything else of the release is made or changed, so it refers to nothing of the release's.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "ironyard.name" . }}-migrate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $migration | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # One that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  # Two migrations must not run at once.
  podReplacementPolicy: Failed
  activeDeadlineSeconds: {{ int .Values.migration.activeDeadlineSeconds }}
  template:
    metadata:
      labels: {{- include "ironyard.labels" $migration | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "ironyard.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: migrate
          args: [manage, migrate, --no-input]
          {{- include "ironyard.container" . | nindent 10 }}
          resources: {{ toJson .Values.migration.resources }}
          env: {{- include "ironyard.env" . | nindent 12 }}
          volumeMounts: {{- include "ironyard.mounts" . | nindent 12 }}
      volumes: {{- include "ironyard.volumes" . | nindent 8 }}
