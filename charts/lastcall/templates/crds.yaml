{{- /* As templates, so that an upgrade reaches them; kept, so that an uninstall loses no object. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $_ := set $crd.metadata "labels" (include "lastcall.labels" (list $ "controller") | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
