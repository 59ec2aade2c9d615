"""The intended differences.

A rule edits KServe's result into what Salver should give in its place, and its docstring says why. Whatever still
differs afterwards is unexplained. docs/reference/compatibility.md lists the rules by name.
"""

# Rules run in the order of their modules, and of their definitions.
from . import admission, routes, status, workloads
from .pair import RULES, Pair

__all__ = ["RULES", "Pair", "admission", "routes", "status", "workloads"]
