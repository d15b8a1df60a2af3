# The namespace is the agent's name: its replicas share state, and two agents don't.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chosen-by-the-target
spec:
  template:
    spec:
      initContainers:
        - name: failsoft
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: failsoft-redis, key: password}
            - {name: FAILSOFT_STORE, value: "redis://:$(REDIS_PASSWORD)@failsoft-redis:6379"}
            - name: FAILSOFT_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/name']"}
