{{- $api := .Values.controller.machineApi }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-controller
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [lastcall.dev], resources: [retirements], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [lastcall.dev], resources: [retirements/status], verbs: [patch]}
  {{- if not .Values.controller.managementCluster.secretName }}
  {{- if has $api (list "auto" "cluster-api") }}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch, patch, delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [list, watch]}
  {{- end }}
  {{- if has $api (list "auto" "openshift") }}
  - {apiGroups: [machine.openshift.io], resources: [machines], verbs: [list, watch, patch, delete]}
  {{- end }}
  {{- if has $api (list "auto" "karpenter") }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch, patch, delete]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-controller
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-controller}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lastcall-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
rules:
  # RBAC cannot limit a create to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lastcall], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lastcall-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lastcall-controller}
subjects:
  - {kind: ServiceAccount, name: lastcall-controller, namespace: {{ .Release.Namespace }}}
