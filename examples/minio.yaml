# Four MinIO servers with TLS that every pod trusts, a bucket and a user. Change both passwords.
apiVersion: v1
kind: Secret
metadata:
  name: store-configuration
stringData:
  config.env: |
    export MINIO_ROOT_USER="root"
    export MINIO_ROOT_PASSWORD="change-this-password"
---
apiVersion: v1
kind: Secret
metadata:
  name: store-user
stringData:
  CONSOLE_ACCESS_KEY: demo
  CONSOLE_SECRET_KEY: change-this-one-too
---
apiVersion: minio.min.io/v2
kind: Tenant
metadata:
  name: store
spec:
  image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
  configuration:
    name: store-configuration
  buckets:
    - name: demo
  users:
    - name: store-user
  pools:
    - name: pool-0
      servers: 4
      volumesPerServer: 1
      volumeClaimTemplate:
        metadata:
          name: data
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests:
              storage: 1Gi
