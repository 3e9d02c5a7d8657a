"""SmolLM2, a Llama model, with every layer on the emulated card: `python -m examples.smollm --help`."""
