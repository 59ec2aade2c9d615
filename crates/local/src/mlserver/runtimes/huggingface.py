"""Embeddings, reranking and the classification of texts, on the paths that KServe's Hugging Face server has."""

from __future__ import annotations

import asyncio
import base64
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from fastapi import Request
from mlserver import MLModel
from mlserver.errors import InferenceError
from mlserver.handlers import custom_handler
from mlserver.types import InferenceResponse, MetadataTensor
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import pipeline

from . import errors, tensors

BATCH = 32


def texts(value: Any, field: str) -> list[str]:
    found = [value] if isinstance(value, str) else value
    if not isinstance(found, list) or not found or not all(isinstance(it, str) for it in found):
        raise InferenceError(f"{field} must be a text, or a list of at least one")
    return found


class Model(MLModel):
    async def load(self) -> bool:
        folder, extra = self.settings.parameters.uri, self.settings.parameters.extra
        self._task, self._scores = extra["task"], extra["scores"]
        if self._task == "classification":
            self._model = pipeline("text-classification", model=folder)
        else:
            self._model = (SentenceTransformer if self._task == "embedding" else CrossEncoder)(folder)
        # Only one, since a tokenizer is not safe to share. Meanwhile the server still answers probes.
        self._thread = ThreadPoolExecutor(1)
        return True

    async def metadata(self) -> Any:
        metadata = await super().metadata()
        metadata.inputs = [MetadataTensor(name="input-0", datatype="BYTES", shape=[-1])]
        return metadata

    async def predict(self, payload: Any) -> Any:
        if self._task == "reranking":
            raise InferenceError(f"{self.name} is for reranking; call /openai/v1/rerank")
        values = [value for tensor in payload.inputs for value in tensors.values(tensor)]
        rows = texts([it.decode(errors="replace") if isinstance(it, bytes) else it for it in values], "the input")
        results = await self._run(lambda: self._results(rows))
        outputs = [tensors.output(name, result) for name, result in results.items()]
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=outputs)

    @custom_handler(rest_path="/openai/v1/embeddings")  # type: ignore[untyped-decorator]
    async def embeddings(self, request: Request) -> Any:
        body = await self._body(request, "embedding")
        rows = texts(body.get("input"), "input")
        if body.get("dimensions") is not None:
            raise InferenceError("dimensions is not supported")
        vectors, tokens = await self._run(lambda: (self._embed(rows), self._count(rows)))
        is_packed = body.get("encoding_format") == "base64"
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": base64.b64encode(vector.astype("<f4").tobytes()).decode()
                if is_packed
                else vector.tolist(),
            }
            for index, vector in enumerate(vectors)
        ]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "created": int(time.time()), "model": self.name, "data": data, "usage": usage}

    @custom_handler(rest_path="/openai/v1/rerank")  # type: ignore[untyped-decorator]
    async def rerank(self, request: Request) -> Any:
        body = await self._body(request, "reranking")
        query, documents, count = body.get("query"), texts(body.get("documents"), "documents"), body.get("top_n") or 0
        if not isinstance(query, str) or not isinstance(count, int) or count < 0:
            raise InferenceError("query must be a text, and top_n a whole number")
        queries = [query] * len(documents)
        scores, tokens = await self._run(
            lambda: (self._model.predict(list(zip(queries, documents))).tolist(), self._count(queries, documents))
        )
        order = sorted(range(len(documents)), key=lambda index: -scores[index])[: count or None]
        results = [{"index": it, "document": {"text": documents[it]}, "relevance_score": scores[it]} for it in order]
        return {"id": uuid.uuid4().hex, "model": self.name, "usage": {"total_tokens": tokens}, "results": results}

    async def _body(self, request: Any, task: str) -> dict[str, Any]:
        if task != self._task:
            raise InferenceError(f"{self.name} is for {self._task}, and not for {task}")
        try:
            body = await request.json()
        except ValueError as error:
            raise InferenceError(f"the body is not JSON: {error}") from None
        if not isinstance(body, dict) or body.get("model") != self.name:
            raise InferenceError(f'the body must be an object with "model": "{self.name}"')
        return body

    async def _run(self, work: Callable[[], Any]) -> Any:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except Exception as error:
            raise errors.as_response(error, False) from None

    def _embed(self, rows: list[str]) -> Any:
        return self._model.encode(rows, batch_size=BATCH, normalize_embeddings=True, show_progress_bar=False)

    def _count(self, *columns: list[str]) -> int:
        return sum(map(len, self._model.tokenizer(*columns, truncation=True)["input_ids"]))

    def _results(self, rows: list[str]) -> dict[Any, Any]:
        """A class is its number, and its scores are an output of that name."""
        if self._task == "embedding":
            return {"output-0": self._embed(rows)}
        function = "softmax" if self._scores == "probabilities" else "none"
        numbers = {label: number for number, label in self._model.model.config.id2label.items()}
        found = self._model(rows, top_k=None, function_to_apply=function, truncation=True, batch_size=BATCH)
        scores = [{numbers[it["label"]]: it["score"] for it in row} for row in found]
        if self._scores:
            return {number: [row[number] for row in scores] for number in sorted(scores[0])}
        return {"output-0": [max(row, key=row.__getitem__) for row in scores]}
