# Ballast's own image, which is also the agent's.
image: localhost/ballast:dev

# Pull every image, the databases' too, from a mirror. `ballast images` lists what it must hold.
registry:
  # HOST[/PATH]. It takes the place of each image's registry, and the image's path stays.
  address: ""
  # Names of Secrets to pull with. Each must exist in every namespace that has pods.
  pullSecrets: []

systems: [cassandra, etcd, minio]

# Work only in these namespaces, with Roles and no ClusterRole. Empty means all of them.
namespaces: []

clusterDomain: cluster.local

# How many clusters may restart their pods at once. Zero means any number.
maxRestarts: 0

# False to run only the Cassandra datacenters that the operator of another Kubernetes cluster places here.
controlPlane: true

# Install and upgrade the CRDs. Uninstalling never deletes them.
installCRDs: true

# One replica leads, and the others stand by.
replicas: 1
resources:
  requests:
    cpu: 50m
    memory: 64Mi
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
