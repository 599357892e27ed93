{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- $kubelet := ne .Values.agent.credentials "serviceAccount" }}
# What the agent needs and no more. The controller fits OpenShift's default constraints.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: lastcall-agent
  labels: {{- include "lastcall.labels" (list $ "agent") | nindent 4 }}
users: ["system:serviceaccount:{{ .Release.Namespace }}:lastcall-agent"]
allowHostNetwork: true
allowHostDirVolumePlugin: {{ $kubelet }}
volumes: [{{ if $kubelet }}hostPath{{ else }}projected{{ end }}]
runAsUser: {type: {{ if $kubelet }}RunAsAny{{ else }}MustRunAsNonRoot{{ end }}}
allowHostIPC: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
seccompProfiles: [runtime/default]
seLinuxContext: {type: MustRunAs}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
{{- end }}
