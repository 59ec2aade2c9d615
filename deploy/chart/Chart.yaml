apiVersion: v2
name: salver
description: KServe's model-serving API in one binary
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
