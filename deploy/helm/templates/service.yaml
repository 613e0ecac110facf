{{- $web := list . "web" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ironyard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ironyard.labels" $web | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "ironyard.selector" $web | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
