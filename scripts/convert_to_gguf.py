"""Download a SmolLM2 model and write it as an 8-bit GGUF file, which llama.cpp reads.

local_model.py runs this in its own venv, which holds the libraries imported here.

Example: python convert_to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct smollm2.gguf
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
from gguf.utility import SafetensorsLocal
from huggingface_hub import hf_hub_download

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
MODEL_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    # The merges, the chat template and the ids of the special tokens.
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token["bos"] = False  # The chat template writes its own first token.
    special.add_to_gguf(writer, quiet=True)


def pair_rotary_rows(matrix: Any, heads: int) -> Any:
    """Reorder each head's rows: transformers rotates two halves, llama.cpp neighbouring rows."""
    size = len(matrix) // heads
    order = [
        head * size + half * (size // 2) + row
        for head in range(heads)
        for row in range(size // 2)
        for half in (0, 1)
    ]
    return matrix[order]


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    rotary_heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    with SafetensorsLocal(folder / "model.safetensors") as tensors:
        for source_name, tensor in tensors.items():
            name = names.get_name(source_name, try_suffixes=[".weight"])
            stored_as = gguf.GGMLQuantizationType[tensor.dtype]
            stored = tensor.mmap_bytes().reshape(*tensor.shape[:-1], -1)
            values = gguf.dequantize(stored, stored_as)
            if heads := rotary_heads.get(source_name.split(".")[-2]):
                values = pair_rotary_rows(values, heads)
            if values.ndim == 1:  # llama.cpp wants the norms in full precision.
                writer.add_tensor(name, values)
            else:
                writer.add_tensor(name, gguf.quantize(values, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def convert(model: str, destination: Path) -> None:
    downloaded = [Path(hf_hub_download(model, name)) for name in MODEL_FILES]
    folder = downloaded[0].parent
    config = read_json(folder / "config.json")
    # Renamed at the end, so that an interrupted conversion is never taken for a model.
    unfinished = destination.with_suffix(".unfinished")
    writer = gguf.GGUFWriter(unfinished, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    writer.add_name(model)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    add_dimensions(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(destination)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="its name on Hugging Face")
    parser.add_argument("destination", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()
    convert(arguments.model, arguments.destination)
