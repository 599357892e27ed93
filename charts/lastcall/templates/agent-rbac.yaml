{{- if eq .Values.agent.credentials "serviceAccount" }}
# RBAC alone would let an agent write the status of any node, and through it the node's labels.
# The policy narrows that, and no value installs the one without the other.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lastcall-agent
  labels: {{- include "lastcall.labels" (list $ "agent") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:lastcall-agent'
  variables:
    - {name: ours, expression: "['Terminating', 'InterruptionRisk']"}
  validations:
    - message: the agent may write only the node that its pod runs on
      reason: Forbidden
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: the agent may change only its own conditions
      reason: Forbidden
      expression: >-
        object.status.?conditions.orValue([]).filter(c, !(c.type in variables.ours)) ==
        oldObject.status.?conditions.orValue([]).filter(c, !(c.type in variables.ours))
    - message: the agent may change no other part of the status
      reason: Forbidden
      expression: >-
        object.status.all(k, k == 'conditions' || (k in oldObject.status && object.status[k] == oldObject.status[k])) &&
        oldObject.status.all(k, k == 'conditions' || k in object.status)
    - message: the agent may not change the node's metadata
      reason: Forbidden
      expression: >-
        ['labels', 'annotations', 'finalizers', 'ownerReferences', 'generateName'].all(k,
        object.metadata[?k] == oldObject.metadata[?k])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lastcall-agent
  labels: {{- include "lastcall.labels" (list $ "agent") | nindent 4 }}
spec:
  policyName: lastcall-agent
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lastcall-agent
  labels: {{- include "lastcall.labels" (list $ "agent") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lastcall-agent
  labels: {{- include "lastcall.labels" (list $ "agent") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lastcall-agent}
subjects:
  - {kind: ServiceAccount, name: lastcall-agent, namespace: {{ .Release.Namespace }}}
{{- end }}
