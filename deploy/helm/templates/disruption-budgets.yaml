{{- if .Values.podDisruptionBudget.enabled }}
{{- range $component := list "web" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ironyard.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" (list $ $component) | nindent 4 }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  # Pods that wait for the database must not hold up the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ironyard.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
