"""embedder.py: all-MiniLM-L6-v2 behind an OpenAI endpoint on loopback. It prints its address."""

import os

from aiohttp import web
from huggingface_hub import hf_hub_download
from loopback import serve
from tokenizers import Tokenizer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
import onnxruntime

MODEL = "Xenova/all-MiniLM-L6-v2"
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)


def vector(text: str) -> list[float]:
    tokens = tokenizer.encode(text)
    inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask}
    inputs["token_type_ids"] = tokens.type_ids
    return session.run(None, {name: [ids] for name, ids in inputs.items()})[0][0].mean(0).tolist()


async def embed(request: web.Request) -> web.Response:
    texts = enumerate((await request.json())["input"])
    data = [{"object": "embedding", "index": n, "embedding": vector(text)} for n, text in texts]
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return web.json_response({"object": "list", "model": MODEL, "data": data, "usage": usage})


serve({"embeddings": embed})
