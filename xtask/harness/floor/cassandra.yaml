# The floor for Cassandra: three unrelated one-node clusters, started at once. No real cluster can be faster.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: floor}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: floor
  selector: {matchLabels: {app: floor}}
  template:
    metadata: {labels: {app: floor}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: cassandra
          image: cassandra:4.1.10
          command: [sh, -c, "sed -i -E 's/localhost|127.0.0.1/$(POD_IP)/' /etc/cassandra/cassandra.yaml; exec cassandra -f"]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MAX_HEAP_SIZE, value: 512M}
            - {name: JVM_EXTRA_OPTS, value: -Dcassandra.skip_wait_for_gossip_to_settle=0}
          readinessProbe: {tcpSocket: {port: 9042}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /var/lib/cassandra}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
