"""SmolLM2's published weights, as the file that llama.cpp reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

PUBLISHER, MODEL = "HuggingFaceTB", "SmolLM2-1.7B-Instruct"


def convert(target: Path) -> None:
    """Matrices get 8 bits a weight, which costs the model next to nothing."""
    config = _settings("config.json")
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors(_download("model.safetensors")):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = _paired(weights, _head_size(config))
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _download(name: str) -> Path:
    return Path(hf_hub_download(f"{PUBLISHER}/{MODEL}", name))


def _settings(name: str) -> dict[str, Any]:
    return json.loads(_download(name).read_bytes())


def _head_size(config: dict[str, Any]) -> int:
    return config["hidden_size"] // config["num_attention_heads"]


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    for add, setting in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[setting])
    writer.add_rope_dimension_count(_head_size(config))


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    tokenizer = _settings("tokenizer.json")
    spellings = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    controls, numbers = {token["id"] for token in tokenizer["added_tokens"]}, range(config["vocab_size"])
    writer.add_token_list([spellings[number] for number in numbers])
    writer.add_token_types([gguf.TokenType["CONTROL" if number in controls else "NORMAL"] for number in numbers])
    # This reads the merges, the special tokens and the chat template from the files that lie beside this one.
    folder = _download("tokenizer_config.json").parent
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    writer.add_add_bos_token(False)


def _tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Of a safetensors file in bfloat16, which numpy lacks. Such a number is the upper half of a float32."""
    content = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is in {entry['dtype']}, not BF16.")
        halves = content[start:][slice(*entry["data_offsets"])].view("<u2")
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _paired(weights: np.ndarray, head_size: int) -> np.ndarray:
    """The published model rotates a row with the one half a head further on, and llama.cpp with its neighbour."""
    rows = np.arange(len(weights)).reshape(-1, 2, head_size // 2)
    return weights[rows.transpose(0, 2, 1).ravel()]
