"""Expressions and tables of renames, judged by Python itself and by the files of real libraries."""

import argparse
import json
import random

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, messages

pytestmark = pytest.mark.usefixtures("here")


def recipe(**fields):
    with open("recipe.yaml", "w") as file:
        json.dump({"tensorgraft": 1} | fields, file)
    return "--recipe", "recipe.yaml"


def values_of(source, expressions):
    job = recipe(output={"values": {f"v{n}": f"<[{text}]>" for n, text in enumerate(expressions)}})
    convert(source, "values.pt", *job)
    written = torch.load("values.pt", weights_only=True)
    return [written[f"v{n}"][0] for n in range(len(expressions))]


def random_expression(rng):
    def text(letters="ab. "):
        return repr("".join(rng.choices(letters, k=rng.randrange(8))))

    def numbers(count=None):
        return [rng.randrange(5) for _ in range(count or rng.randrange(7))]

    def cut():
        start, stop = (rng.choice(["", "None", *range(-9, 9)]) for _ in range(2))
        return f"[{start}:{stop}:{rng.choice(['', -3, -2, -1, 1, 2, 3])}]"

    separator = rng.choice(["'.'", "'a'", "'aa'", "'b.'", "None"])
    return rng.choice(
        [
            f"{numbers()}{cut()}",
            f"{text('abcdefgh')}{cut()}",
            f"{text()}.split({separator}, {rng.randrange(-1, 3)})",
            f"{text()}.join({text()}.split({separator}){cut()})",
            f"[[a, b] for a in {numbers()} if a % 2 for b in range(a) if b != 1]",
            f"[[a * b for b in {numbers()} if b < a] for a in {numbers()}{cut()}]",
            f"[i + a - b for i, (a, b) in enumerate(zip({numbers(3)}, {numbers(3)}), {rng.randrange(3)})]",
            f"sorted({[numbers() for _ in range(4)]})",
            f"({[str(n) for n in numbers(40)]} + ['4']).index('4')",
            f"[[k, v] for k, v in {{str(n): i for i, n in enumerate({numbers()})}}.items()]",
        ]
    )


def test_expressions_mean_what_they_do_in_python():
    rng = random.Random(0)
    expressions = [random_expression(rng) for _ in range(1500)]
    save_file({"w": torch.ones(1)}, "source.safetensors")
    for expression, value in zip(expressions, values_of("source.safetensors", expressions), strict=True):
        assert value == eval(expression), expression


@pytest.mark.parametrize("seed", range(5))
def test_a_table_renames_as_a_loop_of_replace_does(seed):
    rng = random.Random(seed)

    def word(least, most):
        return "".join(rng.choices("ab._", k=rng.randint(least, most)))

    table = {word(1, 3): word(0, 3) for _ in range(6)}
    state = {f"{word(4, 12)}{n}": torch.tensor([n]) for n in range(200)}
    save_file(state, "source.safetensors")
    convert("source.safetensors", "out.safetensors", *recipe(rules=[{"rename": table, "optional": True}]))
    for old, new in table.items():
        state = {key.replace(old, new): value for key, value in state.items()}
    assert load_file("out.safetensors") == state


def test_values_of_a_training_checkpoint():
    run = {
        "state_dict": torch.nn.Linear(2, 2).state_dict(),
        "epoch": 3,
        "args": argparse.Namespace(heads=4, sizes=(2, 6), rate=np.float64(0.5)),
        "hyper_parameters": {"net": {"act": "gelu"}},
    }
    torch.save(run, "run.pt")
    asked = ["value('epoch')", "value('args/heads')", "value('args')", "value('hyper_parameters/net/act')"]
    assert values_of("run.pt", asked) == [3, 4, {"heads": 4, "sizes": [2, 6], "rate": 0.5}, "gelu"]


def test_metadata_of_gguf_and_safetensors():
    writer = gguf.GGUFWriter("model.gguf", "llama")
    writer.add_head_count_kv([2, 4])
    writer.add_rope_freq_base(500000.0)
    writer.add_add_bos_token(True)
    writer.add_token_list([str(n) for n in range(300)])
    writer.add_tensor("w", np.ones(4, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    asked = [
        "metadata(metadata('general.architecture') + '.attention.head_count_kv')",
        "metadata('llama.rope.freq_base')",
        "metadata('tokenizer.ggml.add_bos_token')",
    ]
    assert values_of("model.gguf", asked) == [[2, 4], 500000.0, True]
    job = recipe(require=[{"that": "len(metadata('tokenizer.ggml.tokens'))"}])
    assert "300 items" in messages(convert("model.gguf", "out.pt", *job, status=1), "requirement")

    save_file({"w": torch.ones(1)}, "lora.safetensors", {"ss_network_dim": "8", "ss_network_alpha": "4.0"})
    assert values_of("lora.safetensors", ["metadata('ss_network_alpha') / metadata('ss_network_dim')"]) == [
        0.5
    ]


def test_keys_pair_up_by_position_unless_a_file_sorts_them():
    source = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(12)))
    target = torch.nn.ModuleDict({name: torch.nn.Linear(2, 2) for name in "qwertyuiopas"})
    for name, model in [("source", source), ("target", target)]:
        torch.save(model.state_dict(), f"{name}.pt")
        save_file(model.state_dict(), f"{name}.safetensors")
    torch.save(load_file("source.safetensors"), "resaved.pt")
    job = recipe(
        let={"old": "<keys_in_order('<k...>')>", "new": "<target_keys_in_order('<k...>')>"},
        require=[{"that": "len(old) == len(new)"}],
        rules=[{"from": "<k...>", "to": "<new[old.index(source.key)]>"}],
    )
    convert("source.pt", "out.pt", *job, "--target", "target.pt")
    target.load_state_dict(torch.load("out.pt", weights_only=True))
    for actual, expected in zip(target.parameters(), source.parameters(), strict=True):
        assert_same_bits(actual, expected)
    for files in [
        ("source.safetensors", "target.pt"),
        ("source.pt", "target.safetensors"),
        ("resaved.pt", "target.pt"),
    ]:
        result = convert(files[0], "out.pt", *job, "--target", files[1], status=1)
        assert "keys are sorted" in messages(result, "requirement")
