# One small Redis without a disk, and the sidecars pointed at it. List it after the sidecar component.
# It needs a Secret, failsoft-redis, whose `password` is safe in a URL.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [redis.yaml]
patches:
  - path: store.yaml
    target: {kind: Deployment|StatefulSet|DaemonSet|Job, labelSelector: failsoft=enabled}
