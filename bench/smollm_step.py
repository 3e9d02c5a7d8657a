"""Times a step of the SmolLM example, at the real model's size, with whichever `rngd_jit` Python finds."""

import statistics
import sys
from time import perf_counter

import ml_dtypes
import numpy as np

from examples.smollm import reference
from examples.smollm.checkpoint import Config
from examples.smollm.decoder import Decoder
from rngd_jit import Device

SMOLLM2 = Config(49152, 576, 1536, 30, 9, 3, 1e-5, 1e5, 2)
STEPS, CAPACITY = 8, 64


def random_weights(config):
    """Every layer has the same values, in a copy of its own."""
    width, inner = config.hidden_size, config.intermediate_size
    shared = config.num_key_value_heads * config.head_size
    rng = np.random.default_rng(0)

    def drawn(*shape):
        return (rng.standard_normal(shape, np.float32) * 0.02 + (len(shape) == 1)).astype(ml_dtypes.bfloat16)

    layer = {
        "input_layernorm": drawn(width),
        "post_attention_layernorm": drawn(width),
        "self_attn.q_proj": drawn(width, width),
        "self_attn.k_proj": drawn(shared, width),
        "self_attn.v_proj": drawn(shared, width),
        "self_attn.o_proj": drawn(width, width),
        "mlp.gate_proj": drawn(inner, width),
        "mlp.up_proj": drawn(inner, width),
        "mlp.down_proj": drawn(width, inner),
    }
    weights = {"embed_tokens": drawn(config.vocab_size, width), "norm": drawn(width)}
    for n in range(config.num_hidden_layers):
        weights |= {f"layers.{n}.{name}": array.copy() for name, array in layer.items()}
    return {f"model.{name}.weight": array for name, array in weights.items()}


def stepping(threads):
    """The median seconds of the steps after the first. Every step's logits are checked."""
    weights = random_weights(SMOLLM2)
    decoder = Decoder(Device(threads=threads), SMOLLM2, weights, CAPACITY)
    logits, seconds = [], []
    for token in range(STEPS):
        start = perf_counter()
        logits.append(decoder.step(token))
        seconds.append(perf_counter() - start)
    np.testing.assert_allclose(logits, reference.forward(SMOLLM2, weights, list(range(STEPS))), atol=0.1)
    return statistics.median(seconds[1:])


if __name__ == "__main__":
    print(stepping(int(sys.argv[1])))
