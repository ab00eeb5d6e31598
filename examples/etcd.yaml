# Three etcd members on claims. Clients use http://config-client:2379.
apiVersion: etcd-operator.cozystack.io/v1alpha2
kind: EtcdCluster
metadata:
  name: config
spec:
  version: 3.5.21
  replicas: 3
  storage:
    size: 1Gi
