"""A Llama checkpoint's files, from a folder or from the Hugging Face Hub."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 in which weights are stored)
from numpy.typing import NDArray
from safetensors.numpy import load_file

from rngd_jit import ArgumentError

Weights = dict[str, NDArray[Any]]

FILES = ("config.json", "model.safetensors", "tokenizer.json")
ASSUMED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "rope_scaling": None,
    "rope_interleaved": False,
    "attention_bias": False,
    "mlp_bias": False,
    "tie_word_embeddings": True,
}


@dataclass(frozen=True)
class Config:
    """The entries of config.json that shape the model."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    rms_norm_eps: float
    rope_theta: float
    eos_token_id: int

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.num_attention_heads


def locate(model: str) -> Path:
    """The folder `model` if there is one, or else that of the Hub's model of this name, downloaded."""
    if Path(model).is_dir():
        if missing := [name for name in FILES if not Path(model, name).is_file()]:
            raise ArgumentError(f"the folder {model} lacks {', '.join(missing)}")
        return Path(model)
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(model, name) for name in FILES]
    except (OSError, ValueError) as error:
        raise ArgumentError(f"{model} is no folder, and the Hub did not give it: {error}") from error
    return Path(paths[0]).parent


def read(folder: Path) -> tuple[Config, Weights]:
    entries = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    for name, assumed in ASSUMED.items():
        if entries.get(name, assumed) != assumed:
            raise ArgumentError(f"this example needs a model with {name} {assumed!r}, not {entries[name]!r}")
    names = [field.name for field in fields(Config)]
    if missing := [name for name in names if name not in entries]:
        raise ArgumentError(f"config.json lacks {', '.join(missing)}")
    return Config(*(entries[name] for name in names)), load_file(folder / "model.safetensors")
