{{/* The operator's image behind the mirror, by the rule that the operator uses for every other image. */}}
{{- define "ballast.image" -}}
{{- $mirror := trimSuffix "/" .Values.registry.address -}}
{{- $parts := splitList "/" .Values.image -}}
{{- $host := "docker.io" -}}
{{- if and (gt (len $parts) 1) (regexMatch "[.:]|^localhost$" (first $parts)) -}}
  {{- $host = first $parts -}}
  {{- $parts = rest $parts -}}
{{- end -}}
{{- if and (eq $host "docker.io") (eq (len $parts) 1) -}}
  {{- $parts = prepend $parts "library" -}}
{{- end -}}
{{- if or (not $mirror) (eq $host (first (splitList "/" $mirror))) -}}
  {{- .Values.image -}}
{{- else -}}
  {{- prepend $parts $mirror | join "/" -}}
{{- end -}}
{{- end -}}

{{- define "ballast.pullSecrets" -}}
[{{- range .Values.registry.pullSecrets }}{{ dict "name" . | toJson }},{{ end -}}]
{{- end -}}
