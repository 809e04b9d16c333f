apiVersion: v1
kind: Service
metadata:
  name: locks
spec:
  clusterIP: None
  # A node that cannot vote yet must still get every command.
  publishNotReadyAddresses: true
  selector: {app: locks}
  ports: [{name: redis, port: 6379}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: locks
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: locks}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: locks
spec:
  serviceName: locks
  replicas: 5
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: locks}}
  template:
    metadata:
      labels: {app: locks}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: locks}}
      containers:
        - name: redis
          image: redis:8
          args: [redis-server, --maxmemory-policy, noeviction, --save, "", --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: locks, key: password}}
          readinessProbe:
            exec:
              command: [redis-cli, -e, --eval, /probe/can-vote.lua]
            periodSeconds: 2
            timeoutSeconds: 2
          volumeMounts: [{name: probe, mountPath: /probe}]
      volumes: [{name: probe, configMap: {name: locks-probe}}]
