{{- /* Templates, not the crds/ folder, so that an upgrade updates them. Their annotations keep them on uninstall. */ -}}
{{- if .Values.installCRDs }}
{{- range .Values.systems }}
{{ $.Files.Get (printf "definitions/%s.yaml" .) }}
{{- end }}
{{- end }}
