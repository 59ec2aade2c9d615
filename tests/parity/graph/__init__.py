"""The comparison of InferenceGraph's controllers."""
