"""Runs Salver and KServe's controller on the same manifests, and compares what they do."""
