apiVersion: v2
name: salver
description: KServe's model-serving API in one binary
type: application
version: 0.1.0
appVersion: 0.1.0
