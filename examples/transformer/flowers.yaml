# The iris model behind a transformer, which takes named measurements and answers with the species.
#
#   uv run --no-project --python 3.12 --with kserve salver serve examples/transformer/flowers.yaml
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: flowers
  annotations:
    salver.dev/example-request: >-
      {"instances": [{"sepal_length": 6.8, "sepal_width": 2.8, "petal_length": 4.8, "petal_width": 1.4}]}
spec:
  predictor:
    model:
      modelFormat:
        name: sklearn
      storageUri: ../iris
  transformer:
    containers:
      - name: kserve-container
        # Only a cluster needs the image: Python, the kserve package and transformer.py.
        image: localhost/flowers-transformer:latest
        command: [python3, transformer.py]
