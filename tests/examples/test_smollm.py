import json
from dataclasses import asdict, replace

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from typer.testing import CliRunner

from examples.smollm import reference
from examples.smollm.__main__ import app
from examples.smollm.checkpoint import Config
from examples.smollm.decoder import Decoder
from examples.smollm.model import model
from rngd_jit import ArgumentError, Device

SMALL = Config(
    vocab_size=4224,
    hidden_size=128,
    intermediate_size=384,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    rms_norm_eps=1e-2,
    rope_theta=100.0,
    eos_token_id=2,
)
SMOLLM2 = Config(49152, 576, 1536, 30, 9, 3, 1e-5, 1e5, 2)


@pytest.fixture(scope="module")
def weights():
    layer = {
        "input_layernorm": (128,),
        "post_attention_layernorm": (128,),
        "self_attn.q_proj": (128, 128),
        "self_attn.k_proj": (64, 128),
        "self_attn.v_proj": (64, 128),
        "self_attn.o_proj": (128, 128),
        "mlp.gate_proj": (384, 128),
        "mlp.up_proj": (384, 128),
        "mlp.down_proj": (128, 384),
    }
    shapes = {"embed_tokens": (4224, 128), "norm": (128,)}
    shapes |= {f"layers.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    return {
        f"model.{name}.weight": rng.normal(len(shape) == 1, 0.1, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


@pytest.fixture
def folder(tmp_path, weights):
    (tmp_path / "config.json").write_text(json.dumps(asdict(SMALL)))
    save_file(weights, tmp_path / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(SMALL.vocab_size)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_logits_are_those_of_float32_until_the_cache_is_full(weights):
    ids = np.random.default_rng(1).integers(0, SMALL.vocab_size, 21).tolist()
    decoder = Decoder(Device(check=True), SMALL, weights, len(ids))
    found = np.vstack([decoder.read(ids[:18]), decoder.read(ids[18:20]), decoder.step(ids[20])])
    wanted = reference.forward(SMALL, weights, ids)
    assert wanted.dtype == np.float32 and wanted.std() > 1
    np.testing.assert_allclose(found, wanted, atol=0.06)
    assert len(decoder.cycles) == 4
    with pytest.raises(ArgumentError, match="full"):
        decoder.step(0)


def test_the_command_answers_from_a_folder(folder, weights):
    result = CliRunner().invoke(
        app, ["w5 w6 w7", "--model", str(folder), "--tokens", "3", "--capacity", "21", "--compare"]
    )
    assert result.exit_code == 0, result.output
    assert len(result.output.splitlines()[0].split()) == 3
    assert "tokens a second" in result.output and "RMS error 0.0" in result.output


def test_the_command_says_what_it_cannot_run(folder):
    def refusal(*options):
        result = CliRunner().invoke(app, ["--model", str(folder), *options])
        assert result.exit_code == 1
        return result.output

    assert "need --capacity" in refusal("--capacity", "8")
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    assert "'llama', not 'gpt2'" in refusal()
    (folder / "tokenizer.json").unlink()
    assert "lacks tokenizer.json" in refusal()


def test_sizes_that_the_layouts_cannot_take_are_refused(weights):
    with pytest.raises(ArgumentError, match="intermediate_size must be a multiple of 128"):
        Decoder(Device(), replace(SMALL, intermediate_size=100), weights, 16)


def test_cycles_of_two_layers_at_the_real_sizes(rngd_baseline):
    kernel, _, _ = model(replace(SMOLLM2, num_hidden_layers=2), 256, 1)
    rngd_baseline.check("smollm_two_layers", kernel.estimate())
