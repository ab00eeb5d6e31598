# Four MinIO servers of four drives with no operator, tuned for the time to first write. Apply it in any namespace NS
# that holds the TLS Secret `minio-tls`: with its CA, for minio.NS.svc.cluster.local and *.minio-hl.NS.svc.cluster.local.
apiVersion: v1
kind: Service
metadata: {name: minio-hl}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: minio}
  ports: [{name: https, port: 9000}]
---
apiVersion: v1
kind: Service
metadata: {name: minio}
spec:
  publishNotReadyAddresses: true
  selector: {app: minio}
  ports: [{name: https, port: 443, targetPort: 9000}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: minio}
spec:
  replicas: 4
  serviceName: minio-hl
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: minio}}
  volumeClaimTemplates:
    - metadata: {name: data0}
      spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    - {metadata: {name: data1}, spec: *claim}
    - {metadata: {name: data2}, spec: *claim}
    - {metadata: {name: data3}, spec: *claim}
  template:
    metadata: {labels: {app: minio}}
    spec:
      initContainers:
        # Holds the server until every peer's name exists. A plain lookup made too early would be cached as
        # missing for 30 s; the cache is keyed by record type, so ask with a random unassigned one.
        - name: wait-for-dns
          image: busybox:1.35
          env:
            - {name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          command:
            - sh
            - -c
            - |
              dns=`awk '/^nameserver/ {print $2; exit}' /etc/resolv.conf`
              for peer in minio-0 minio-1 minio-2 minio-3; do
                name=`for label in $peer minio-hl $NS svc cluster local; do printf '\\\\%03o%s' ${#label} $label; done`
                until
                  size=`printf %03o $((${#name} - 1))`
                  high=`printf %03o $((RANDOM % 64 + 160))` low=`printf %03o $((RANDOM % 256))`
                  printf "\\000\\$size\\000\\001\\001\\000\\000\\001\\000\\000\\000\\000\\000\\000$name\\000\\$high\\$low\\000\\001" |
                    nc $dns 53 | od -An -j5 -N1 -tx1 | grep -q '0$'
                do sleep 0.1; done
              done
      containers:
        - name: minio
          image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
          env:
            - {name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: MINIO_ROOT_USER, value: placeholder}
            - {name: MINIO_ROOT_PASSWORD, value: placeholder}
            - {name: MINIO_UPDATE, value: "off"}
          args: [server, --certs-dir, /certs, "https://minio-{0...3}.minio-hl.$(NS).svc.cluster.local/export{0...3}"]
          volumeMounts:
            - {name: certs, mountPath: /certs}
            - {name: data0, mountPath: /export0}
            - {name: data1, mountPath: /export1}
            - {name: data2, mountPath: /export2}
            - {name: data3, mountPath: /export3}
      volumes:
        - name: certs
          secret:
            secretName: minio-tls
            items:
              - {key: tls.crt, path: public.crt}
              - {key: tls.key, path: private.key}
              - {key: ca.crt, path: CAs/public.crt}
