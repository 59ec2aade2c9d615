"""Streams a completion with OpenAI's client. Arguments: the base URL, and the model's name."""

import json
import sys

from openai import OpenAI

client = OpenAI(base_url=sys.argv[1], api_key="unused", max_retries=0)
prompt = [{"role": "user", "content": "What is the capital of France?"}]
chunks = list(
    client.chat.completions.create(model=sys.argv[2], messages=prompt, max_tokens=12, temperature=0, stream=True)
)
tokens = [choice.delta.content for chunk in chunks for choice in chunk.choices if choice.delta.content]
listed = [model.id for model in client.models.list()]
print(json.dumps({"tokens": tokens, "models": sorted({chunk.model for chunk in chunks}), "listed": listed}))
