# Stands in for your bucket: it serves the files of the ConfigMap `models` at http://models/.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: models
spec:
  selector:
    matchLabels: {app: models}
  template:
    metadata:
      labels: {app: models}
    spec:
      containers:
        - name: files
          # The model needs this image too, so the node pulls only one.
          image: docker.io/seldonio/mlserver:1.7.1
          command: [python, -m, http.server, --directory, /models, "8000"]
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
          volumeMounts: [{name: models, mountPath: /models}]
      terminationGracePeriodSeconds: 1
      volumes: [{name: models, configMap: {name: models}}]
---
apiVersion: v1
kind: Service
metadata:
  name: models
spec:
  selector: {app: models}
  ports: [{port: 80, targetPort: 8000}]
