"""The inputs of the benchmark of language models: a bfloat16 Llama, two tuned copies and an adapter.

Run as a script, so that the measuring process stays small.
"""

import itertools
import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from speed_files import write_header
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WIDTH, INNER, KEYS, VOCABULARY, RANK = 2048, 5632, 256, 32000, 16
MATRICES = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KEYS, WIDTH),
    "self_attn.v_proj": (KEYS, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}


def shapes_of(layers):
    shapes = {"model.embed_tokens.weight": (VOCABULARY, WIDTH)}
    for layer in range(layers):
        norms = dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (WIDTH,))
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in (MATRICES | norms).items()}
    return shapes | {"model.norm.weight": (WIDTH,), "lm_head.weight": (VOCABULARY, WIDTH)}


def write_description(folder, layers):
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "bfloat16",
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": layers,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": False,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    (folder / "config.json").write_text(json.dumps(config))
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = list(itertools.islice(itertools.product(letters, letters), VOCABULARY - len(letters) - 2))
    tokens = ["<s>", "</s>", *letters, *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[:2])
    tokenizer.save(str(folder / "tokenizer.json"))
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(special))


def write_models(top, layers):
    shapes, files = shapes_of(layers), []
    for name in ["base", "a", "b"]:
        (top / name).mkdir(parents=True)
        write_description(top / name, layers)
        files.append((top / name / "model.safetensors").open("wb"))
        write_header(files[-1], shapes, "BF16")
    # Drawing every value afresh would take longer than the benchmark.
    pool = torch.randn(2 * VOCABULARY * WIDTH)

    def noise(shape):
        count = torch.Size(shape).numel()
        return pool[torch.randint(len(pool) - count, ()) :][:count]

    for shape in shapes.values():
        base = 0.02 * noise(shape) + (len(shape) == 1)
        for file, values in zip(files, [base, *(base + 0.002 * noise(shape) for _ in "ab")], strict=True):
            file.write(values.bfloat16().view(torch.uint8).numpy())
    for file in files:
        file.close()


def write_adapter(folder, layers):
    folder.mkdir()
    halves = {}
    for layer, (name, (outputs, inputs)) in itertools.product(range(layers), MATRICES.items()):
        module = f"base_model.model.model.layers.{layer}.{name}"
        halves[f"{module}.lora_A.weight"] = 0.02 * torch.randn(RANK, inputs)
        halves[f"{module}.lora_B.weight"] = 0.02 * torch.randn(outputs, RANK)
    save_file(halves, folder / "adapter_model.safetensors")
    modules = [name.split(".")[1] for name in MATRICES]
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": RANK, "lora_alpha": 32}
    (folder / "adapter_config.json").write_text(json.dumps(config | {"target_modules": modules}))


if __name__ == "__main__":
    torch.manual_seed(0)
    write_models(Path(sys.argv[1]), int(sys.argv[2]))
    write_adapter(Path(sys.argv[1]) / "adapter", int(sys.argv[2]))
