# The recording rules and alerts, for the Prometheus Operator. They cover every agent: install them once.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rules.yaml]
