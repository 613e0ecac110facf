{{/* Sites that shared a port or a key could receive each other's passwords, so those are refused. */}}
{{- define "ironyard.authorizedKeys" -}}
{{- $owners := dict }}
{{- range .Values.dialout.sites }}
{{- $site := toString (required "Give each of dialout.sites a name." .name) }}
{{- if not (regexMatch "^[A-Za-z0-9._-]+$" $site) }}
{{- fail (printf "In dialout.sites, %q cannot be a name. Use letters, digits, dots, hyphens and underscores." $site) }}
{{- end }}
{{- $port := int .port }}
{{- if or (lt $port 1024) (gt $port 32767) (eq $port 2222) }}
{{- fail (printf "Give %s a port from 1024 to 32767 in dialout.sites, other than sshd's own 2222." $site) }}
{{- end }}
{{- $line := trim (toString .publicKey) }}
{{- $key := regexFind "^(ssh|ecdsa)-[a-z0-9-]+ [A-Za-z0-9+/=]+" $line }}
{{- if or (not $key) (contains "\n" $line) }}
{{- fail (printf "Give %s one publicKey in dialout.sites: the line in its site_key.pub." $site) }}
{{- end }}
{{- range $field, $value := dict "port" (toString $port) "publicKey" $key }}
{{- with get $owners $value }}
{{- fail (printf "In dialout.sites, %s has the same %s as %s. Give each site its own." $site $field .) }}
{{- end }}
{{- $_ := set $owners $value $site }}
{{- end }}
restrict,port-forwarding,permitlisten="{{ $port }}" {{ $key }} {{ $site }}
{{- else }}
{{- fail "Set dialout.sites to the name, port and publicKey of each site that dials out." }}
{{- end }}
{{- end }}
