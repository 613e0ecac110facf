{{/* Short enough for the longest suffix to fit a label's 63 characters. */}}
{{- define "ironyard.name" -}}
{{- ternary .Release.Name (printf "%s-ironyard" .Release.Name) (contains "ironyard" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{/* This and the next take a list: the root and a component. */}}
{{- define "ironyard.selector" -}}
app.kubernetes.io/name: ironyard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "ironyard.labels" -}}
{{ include "ironyard.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
