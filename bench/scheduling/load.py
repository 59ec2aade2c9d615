"""Sends requests at their times with inference-perf's client, which also reads and times the answers.

Its own generators are not used: they have no way to say a hot prefix, or two sizes of prompt, or two keys.
"""

import asyncio
import gc
import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Optional

from .routers import PORT
from .workloads import MODEL, Request


@dataclass(frozen=True)
class Answer:
    request: Request
    # How long after its time it was sent.
    lateness: float
    first_token: Optional[float]
    has_begun: bool
    error: str
    prompt_tokens: int
    cached_tokens: int


def _client(address: str, timeout: float, folder: Path) -> Any:
    # Importing takes seconds, and a report can be made without it.
    from inference_perf import config  # type: ignore[import-not-found]
    from inference_perf.client.modelserver import vLLMModelServerClient  # type: ignore[import-not-found]
    from inference_perf.metrics.request_collector import LocalRequestMetricCollector  # type: ignore[import-not-found]

    # It would log a traceback for each request that fails. They are counted.
    logging.getLogger("inference_perf").setLevel(logging.CRITICAL)
    # It insists on a tokenizer, though only the engines' own counts are used.
    model = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    (folder / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": model}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    return vLLMModelServerClient(
        LocalRequestMetricCollector(),
        api_config=config.APIConfig(streaming=True),
        uri=f"http://{address}:{PORT}",
        model_name=MODEL,
        tokenizer_config=config.CustomTokenizerConfig(pretrained_model_name_or_path=str(folder)),
        max_tcp_connections=0,
        additional_filters=[],
        timeout=timeout,
    )


def _data(request: Request) -> Any:
    from inference_perf import apis

    headers = {"authorization": f"Bearer {request.key}"} if request.key else {}
    if not request.session:
        return apis.CompletionAPIData(prompt="".join(request.parts), max_tokens=request.max_tokens, headers=headers)
    roles = ["system", *["user", "assistant"] * len(request.parts)]
    messages = [apis.ChatMessage(role=role, content=part) for role, part in zip(roles, request.parts)]
    headers["x-session-id"] = request.session
    return apis.ChatCompletionAPIData(messages=messages, max_tokens=request.max_tokens, headers=headers)


def _answer(request: Request, record: Any) -> Answer:
    stream = record.info.response_metrics
    times, usage = (stream.chunk_times, stream.server_usage or {}) if stream else ([], {})
    # The simulator puts an error into a stream whose status is 200.
    error = record.error.error_type if record.error else "" if usage else "no usage"
    return Answer(
        request,
        lateness=record.start_time - record.scheduled_time,
        first_token=times[0] - record.start_time if times and not error else None,
        has_begun=(record.response_data or "").startswith("data:"),
        error=error,
        prompt_tokens=usage.get("prompt_tokens", 0),
        cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0),
    )


class Load:
    """All is prepared here, so that `send` does nothing else."""

    def __init__(self, requests: list[Request], addresses: list[str], timeout: float, folder: Path) -> None:
        self.requests, self.data = requests, [_data(request) for request in requests]
        self.clients = [_client(address, timeout, folder) for address in addresses]

    def send(self, events: dict[float, Callable[[], None]]) -> list[Answer]:
        """Each request goes to an address by chance, as behind a Service. `events` happen at their seconds."""
        # A collection would stop the clock's reader for tens of milliseconds.
        gc.disable()
        try:
            asyncio.run(self._send(events))
        finally:
            gc.enable()
        records = (record for client in self.clients for record in client.metrics_collector.get_metrics())
        return [_answer(self.requests[record.stage_id], record) for record in records]

    async def _send(self, events: dict[float, Callable[[], None]]) -> None:
        sessions = [client.new_session() for client in self.clients]
        dice, began, sent = Random(0), time.perf_counter(), []
        for seconds, event in events.items():
            asyncio.get_running_loop().call_later(seconds, event)
        for number, (request, data) in enumerate(zip(self.requests, self.data)):
            await asyncio.sleep(began + request.at - time.perf_counter())
            sending = dice.choice(sessions).process_request(data, number, began + request.at, request.model)
            sent.append(asyncio.create_task(sending))
        await asyncio.gather(*sent)
        for session in sessions:
            await session.close()
