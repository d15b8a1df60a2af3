apiVersion: apps/v1
kind: Deployment
metadata:
  name: failsoft-redis
spec:
  strategy: {type: Recreate}      # two at once would split the sidecars between them
  selector:
    matchLabels: {app.kubernetes.io/name: failsoft-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: failsoft-redis}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: redis:7.4-alpine
          command: [redis-server]
          args: [--requirepass, $(REDIS_PASSWORD), --save, "", --maxmemory, 192mb, --maxmemory-policy, noeviction]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: failsoft-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 320Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 999
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: failsoft-redis
spec:
  selector: {app.kubernetes.io/name: failsoft-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: failsoft-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: failsoft-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {failsoft: enabled}
      ports:
        - port: redis
