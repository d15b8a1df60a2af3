# Adds the sidecar to each workload that has the label `failsoft: enabled`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: sidecar.yaml
    target: {kind: Deployment|StatefulSet|DaemonSet|Job, labelSelector: failsoft=enabled}
