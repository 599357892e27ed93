# Both programs log what they would do, and change nothing. The agent is included because other
# controllers, such as OpenShift's health check, act on its condition.
dryRun: false

# Each does nothing until its first object is made. Turned off, it loses its rights too.
features:
  healthChecks: true
  retirementPolicies: true
  manualRetirements: true
  spotPools: true

image:
  # No image is published yet: build the Dockerfile, push it, and name it here.
  repository: lastcall
  # The chart's appVersion if empty.
  tag: ""
  # sha256:…, which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Added to every object and pod.
labels: {}

# A node with any one of these labels is a spot node: it gets an agent, and never a controller.
# Add your own, or set one to null to drop it.
spotLabels:
  machine.openshift.io/terminate-on-preemption: "true"
  machine.openshift.io/interruptible-instance: ""
  cluster.x-k8s.io/interruptible: ""
  karpenter.sh/capacity-type: spot
  eks.amazonaws.com/capacityType: SPOT
  kubernetes.azure.com/scalesetpriority: spot
  cloud.google.com/gke-spot: "true"
  cloud.google.com/gke-preemptible: "true"

agent:
  # serviceAccount: the pod's token, which an admission policy holds to two conditions on its node.
  # kubeadm, openshift: the kubelet's kubeconfig, from where those keep it.
  # custom: the kubelet's kubeconfig, from the paths under `kubelet`.
  #
  # With a kubelet's kubeconfig the agent runs as root, since only root can read it. One that calls
  # an exec plugin, as on EKS and GKE, cannot work: the plugin is not in the image.
  credentials: serviceAccount
  # {kubeconfig: FILE, certificates: FOLDER}. The folder holds every file that the kubeconfig names.
  kubelet: {}
  # Metrics and health, on the node's own address. 0 turns them off.
  port: 9745
  # More flags, such as --gcp-notice-duration=120s; see `lastcall-agent --help`.
  args: []
  env: []
  podAnnotations: {}
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  # If set, takes the place of the affinity for spotLabels.
  affinity: {}
  tolerations:
    - operator: Exists

controller:
  replicas: 2
  # auto, cluster-api, openshift, karpenter, or none to drain and delete no machine.
  machineApi: auto
  # For Cluster API Machines that live in another cluster.
  managementCluster:
    # A Secret in the release's namespace, with that cluster's kubeconfig under the key `kubeconfig`.
    # The kubeconfig must hold its own CA and call no exec plugin: the image has neither.
    secretName: ""
    # The namespace and name of this cluster's Cluster object there.
    namespace: ""
    clusterName: ""
  # More flags, such as --load-balancer-pause=10s; see `lastcall-controller --help`.
  args: []
  env: []
  podAnnotations: {}
  # No memory limit: its caches grow with the cluster, and a killed controller deletes nothing.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  # If set, takes the place of the affinity against spotLabels. A cluster of spot nodes alone needs
  # that: {nodeAffinity: {}} allows any node.
  affinity: {}
  tolerations: []
