# A user's own workloads. The first has an init container and a volume to keep, and the second wants no sidecar.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-agent
  labels: {failsoft: enabled}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: my-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: my-agent}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - {name: warm-up, image: my-agent, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
      containers:
        - {name: agent, image: my-agent, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-site
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: my-site}
  template:
    metadata:
      labels: {app.kubernetes.io/name: my-site}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - {name: site, image: my-site, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
