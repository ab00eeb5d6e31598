# Three small nodes in three racks. Log in with Secret demo-superuser, at demo-dc1-service:9042.
apiVersion: k8ssandra.io/v1alpha1
kind: K8ssandraCluster
metadata:
  name: demo
spec:
  cassandra:
    serverVersion: 4.1.10
    config:
      jvmOptions:
        heapSize: 512Mi
    resources:
      requests:
        memory: 1Gi
    storageConfig:
      cassandraDataVolumeClaimSpec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
    datacenters:
      - metadata:
          name: dc1
        size: 3
        racks:
          - name: r1
          - name: r2
          - name: r3
