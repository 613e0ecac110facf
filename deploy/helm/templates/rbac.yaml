{{- $controller := .Values.controller }}
{{- if $controller.enabled }}
{{- if not $controller.namespaces }}
{{- fail "Set controller.namespaces to the namespaces whose BareMetalHosts Ironyard may manage." }}
{{- end }}
{{- if and $controller.discoveredNamespace (not (has $controller.discoveredNamespace $controller.namespaces)) }}
{{- fail "Add controller.discoveredNamespace to controller.namespaces." }}
{{- end }}
{{- /* With the release's namespace, since these lie outside it, where another release may have the same name. */}}
{{- $name := printf "%s:%s" .Release.Namespace (include "ironyard.name" .) | quote }}
{{- $labels := include "ironyard.labels" (list . "worker") }}
{{- $worker := dict "kind" "ServiceAccount" "name" (print (include "ironyard.name" .) "-worker") "namespace" .Release.Namespace }}
{{- range $namespace := uniq $controller.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [get, list, watch, patch{{ if eq $namespace $controller.discoveredNamespace }}, create{{ end }}]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts/status]
    verbs: [update]
  - apiGroups: [metal3.io]
    resources: [hardwaredata]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [metal3.io]
    resources: [hostfirmwaresettings, hostfirmwarecomponents]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [metal3.io]
    resources: [hostfirmwaresettings/status, hostfirmwarecomponents/status]
    verbs: [update]
  - apiGroups: [metal3.io]
    resources: [hostupdatepolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [metal3.io]
    resources: [firmwareschemas]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [metal3machines]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ toJson $worker }}]
{{- end }}
{{- if $controller.detectOperator }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [baremetal-operator]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ toJson $worker }}]
{{- end }}
{{- end }}
