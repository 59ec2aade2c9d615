"""A library's exception as a response."""

from __future__ import annotations

from typing import Any

from mlserver.errors import MLServerError
from mlserver.logging import logger


def as_response(error: Exception, is_callers: bool) -> Any:
    """Left to itself, MLServer would send a traceback and close the connection under the next request."""
    if isinstance(error, MLServerError):
        return error
    if not is_callers:
        logger.exception("The model failed")
    return MLServerError(f"{type(error).__name__}: {error}", 400 if is_callers else 500)
