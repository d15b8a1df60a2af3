apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: failsoft
spec:
  selector:
    matchLabels: {failsoft: enabled}
  jobLabel: app.kubernetes.io/name        # the rules take one job for one agent
  podMetricsEndpoints:
    - {port: failsoft-ops, interval: 15s}
