"""What people run today for the work in language.py, where that has no command of its own."""

import sys


def merge_adapter(base, adapter, output):
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype="auto")
    peft.PeftModel.from_pretrained(model, adapter).merge_and_unload().save_pretrained(output)


def to_float8(base, output):
    """transformers' own conversion, which `from_pretrained` offers only on a GPU."""
    from pathlib import Path
    from types import SimpleNamespace

    import transformers
    from safetensors.torch import load_file, save_file
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    quantise = Fp8Quantize(SimpleNamespace(quantization_config=transformers.FineGrainedFP8Config()))
    written = {}
    for key, weight in load_file(Path(base, "model.safetensors")).items():
        written |= quantise.convert({key: [weight]}) if key.endswith("_proj.weight") else {key: weight}
    Path(output).mkdir()
    save_file(written, Path(output, "model.safetensors"))


if __name__ == "__main__":
    {"merge-adapter": merge_adapter, "float8": to_float8}[sys.argv[1]](*sys.argv[2:])
