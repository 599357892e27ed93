{{- $controller := .Values.controller }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lastcall-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lastcall-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels: {{- include "lastcall.selector" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "lastcall.labels" (list $ "controller") | nindent 8 }}
      {{- with $controller.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "lastcall.podSettings" (list $ $controller) | nindent 6 }}
      serviceAccountName: lastcall-controller
      # The user is the image's, or the one that OpenShift assigns.
      securityContext: {runAsNonRoot: true}
      affinity: {{- include "lastcall.controllerAffinity" . | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Count only the nodes and pods that matter: no tainted node, no pod of an older rollout.
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "lastcall.selector" "controller" | nindent 14 }}
      containers:
        - name: controller
          {{- include "lastcall.containerSettings" . | nindent 10 }}
          command: [/lastcall-controller]
          args:
            - --listen=$(POD_IP):9746
            {{- include "lastcall.machineArgs" . | nindent 12 }}
            {{- range $feature, $isOn := .Values.features }}
            {{- if not $isOn }}
            - --disable={{ kebabcase $feature }}
            {{- end }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range $controller.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with $controller.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources: {{- toYaml $controller.resources | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9746}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
      {{- include "lastcall.managementVolume" . | nindent 6 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lastcall-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lastcall.labels" (list $ "controller") | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lastcall.selector" "controller" | nindent 6 }}
