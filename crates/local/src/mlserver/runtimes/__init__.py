"""The classes with which MLServer loads a model under `salver serve`: a module for each format."""
