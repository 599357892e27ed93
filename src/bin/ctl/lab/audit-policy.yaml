# One line for each request, with the body of each write.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [system:apiserver]}
  - {level: Metadata, resources: [{group: apiextensions.k8s.io}, {resources: [secrets]}]}
  - {level: Request}
