"""Chat with SmolLM2 on the emulated card."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from rngd_jit import ArgumentError, Device, KernelError

from . import checkpoint, reference
from .decoder import Decoder

CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)
"""The format that the model was tuned on."""

app = typer.Typer(add_completion=False)


def greedy(decoder: Decoder, prompt: Sequence[int], logits: list[NDArray[Any]]) -> Iterator[int]:
    """The likeliest tokens, without end. Every step's logits, the prompt's too, are added to `logits`."""
    logits.extend(decoder.read(prompt))
    while True:
        token = int(logits[-1].argmax())
        yield token
        logits.append(decoder.step(token))


def chat(prompt: str, model: str, tokens: int, capacity: int, compare: bool) -> None:
    from tokenizers import Tokenizer

    folder = checkpoint.locate(model)
    config, weights = checkpoint.read(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    asked = tokenizer.encode(CHAT.format(prompt)).ids
    if (needed := len(asked) + tokens - 1) > capacity:
        raise ArgumentError(f"the prompt and the reply need --capacity {needed}, and it is {capacity}")

    decoder, reply = Decoder(Device(), config, weights, capacity), []
    logits: list[NDArray[Any]] = []
    began = time.perf_counter()
    for token in greedy(decoder, asked, logits):
        reply.append(token)
        if token == config.eos_token_id or len(reply) == tokens:
            break
    steps, seconds = len(logits), time.perf_counter() - began
    first, *later = decoder.cycles
    print(tokenizer.decode(reply), end="\n\n")
    if later:
        cycles = sum(later) / len(later)
        print(f"Predicted: {1e9 / cycles:,.0f} tokens a second ({cycles:,.0f} cycles a token)")
    print(f"Prompt: {len(asked)} tokens in one pass of {first:,} cycles")
    print(f"Emulated: {1 + len(later)} passes in {seconds:.1f} s")
    if compare:
        found, wanted = np.stack(logits), reference.forward(config, weights, asked + reply[:-1])
        error, same = found - wanted, (found.argmax(1) == wanted.argmax(1)).sum()
        print(
            f"Logits against float32: RMS error {np.sqrt(np.mean(error**2)):.3f}, largest "
            f"{np.abs(error).max():.3f}, in values up to {np.abs(wanted).max():.1f}\n"
            f"The same likeliest token at {same} of {steps} steps"
        )


@app.command()
def main(
    prompt: Annotated[str, typer.Argument()] = "What is the capital of France?",
    model: Annotated[
        str, typer.Option(help="A folder, or a name on the Hub.")
    ] = "HuggingFaceTB/SmolLM2-135M-Instruct",
    tokens: Annotated[int, typer.Option(min=1, help="The longest reply.")] = 32,
    capacity: Annotated[int, typer.Option(min=1, help="The tokens that the cache holds.")] = 256,
    compare: Annotated[
        bool, typer.Option("--compare", help="Check the logits against float32 NumPy.")
    ] = False,
) -> None:
    """Answer PROMPT with every layer on the emulated card, and predict a real card's speed."""
    try:
        chat(prompt, model, tokens, capacity, compare)
    except (KernelError, ModuleNotFoundError) as error:
        advice = "" if isinstance(error, KernelError) else "; run pip install -e '.[model]'"
        typer.echo(f"{error}{advice}", err=True)
        raise typer.Exit(1) from error


if __name__ == "__main__":
    app()
