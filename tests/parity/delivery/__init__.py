"""The comparison for model caches and TrainedModels: one story, told to both sides."""
