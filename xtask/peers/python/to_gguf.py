"""Convert SmolLM2-135M-Instruct to GGUF so that llama-server can load it.

Usage: to_gguf.py OUT.gguf
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each bfloat16 tensor of a safetensors file, widened to float32."""
    raw = path.read_bytes()
    (header_len,) = struct.unpack("<Q", raw[:8])
    header = json.loads(raw[8 : 8 + header_len])
    header.pop("__metadata__", None)
    body = memoryview(raw)[8 + header_len :]
    for name, info in header.items():
        start, end = info["data_offsets"]
        bits = np.frombuffer(body[start:end], np.uint16).astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(info["shape"])


def interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """Reorder rotary rows from the half-split layout to llama.cpp's paired one."""
    rows, columns = weights.shape
    halves = weights.reshape(heads, 2, rows // heads // 2, columns)
    return halves.swapaxes(1, 2).reshape(rows, columns)


def write_tokenizer(out: gguf.GGUFWriter, config: dict[str, int]) -> None:
    tokenizer = json.loads(download("tokenizer.json").read_text())
    vocab = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocab, key=vocab.get)
    merges = tokenizer["model"]["merges"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types(
        [
            gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL
            for t in tokens
        ]
    )
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def main(target: str) -> None:
    config = json.loads(download("config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    out = gguf.GGUFWriter(target, "llama")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    write_tokenizer(out, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(download("model.safetensors")):
        if "q_proj" in name:
            weights = interleave(weights, heads)
        elif "k_proj" in name:
            weights = interleave(weights, kv_heads)
        if weights.ndim == 2:
            weights = weights.astype(np.float16)
        out.add_tensor(names[name.removesuffix(".weight")] + ".weight", weights)

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main(sys.argv[1])
