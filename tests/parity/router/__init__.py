"""The comparison of InferenceGraph's routers."""
