# Nothing here but the label speaks of the sidecar: the component adds it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-agent
  labels: {failsoft: enabled}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: shop-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop-agent}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: agent
          image: failsoft
          command: [python, /opt/failsoft/example/agent.py]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
