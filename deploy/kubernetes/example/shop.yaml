apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: shop
          image: failsoft
          args: [demo, --tools-only, ":9000"]
          ports:
            - {name: http, containerPort: 9000}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 192Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app.kubernetes.io/name: shop}
  ports:
    - {name: http, port: 9000, targetPort: http}
