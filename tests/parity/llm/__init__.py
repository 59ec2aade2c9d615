"""The comparison for LLMInferenceService and LLMInferenceServiceConfig."""
