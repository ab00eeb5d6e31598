# Backups of the other examples, into the bucket of minio.yaml. Apply them in namespace demo, or change both hosts.
apiVersion: v1
kind: Secret
metadata:
  name: backup-keys
stringData:
  # For Cassandra.
  credentials: |
    [default]
    aws_access_key_id = demo
    aws_secret_access_key = change-this-one-too
  # For etcd.
  AWS_ACCESS_KEY_ID: demo
  AWS_SECRET_ACCESS_KEY: change-this-one-too
---
# A K8ssandraCluster uses it with
#   medusa: {medusaConfigurationRef: {name: store}, storageProperties: {prefix: demo}}
apiVersion: medusa.k8ssandra.io/v1alpha1
kind: MedusaConfiguration
metadata:
  name: store
spec:
  storageProperties:
    storageProvider: s3_compatible
    host: minio.demo.svc.cluster.local
    secure: true
    bucketName: demo
    storageSecretRef:
      name: backup-keys
    maxBackupCount: 14
---
apiVersion: medusa.k8ssandra.io/v1alpha1
kind: MedusaBackupSchedule
metadata:
  name: nightly
spec:
  cronSchedule: 30 2 * * *
  backupSpec:
    cassandraDatacenter: dc1
---
apiVersion: etcd.aenix.io/v1alpha1
kind: EtcdBackupSchedule
metadata:
  name: nightly
spec:
  schedule: 30 2 * * *
  clusterRef:
    name: config
  retention:
    maxCount: 14
  destination:
    s3:
      endpoint: https://minio.demo.svc.cluster.local
      bucket: demo
      key: config
      credentialsSecretRef:
        name: backup-keys
