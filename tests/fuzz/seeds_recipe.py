"""The built-in recipes, and one short recipe for each example of the op reference."""

import re
import shutil
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
RULES = [
    "{from: blocks.<i>.attn.qkv.<p>, to: [q.<i+1>, k.<i>, v.<i>], ops: [split, {permute: [1, 0]}]}",
    "{from: blocks.<i>.<k...>, to: all, ops: [{stack: {dim: 0, over: i}}]}",
    "{from: a, to: a.<n>, also: true, ops: [{unstack: {over: n}}]}, {keep: <k...>}",
    "{from: [a, b], when: rank(source) == 2, ops: [concat]}, {drop: head.<p>}, {init: <k...>}",
    "{from: pos_embed, ops: [{resize_pos_embed: {grid: [2, 3], prefix_tokens: 1}}]}",
    "{from: a, to: [a.q, a.k], ops: [split], rename: &t {a: b, blocks.: '', <1>: <<}}, {rename: *t}",
]


def write_seeds(folder):
    for recipe in (PROJECT / "resources" / "recipes").iterdir():
        shutil.copy(recipe, folder)
    steps = re.findall(r"^\s*- (\w+(?:: .*)?)$", (PROJECT / "docs" / "ops.md").read_text(), re.MULTILINE)
    rules = RULES + [f"{{from: {keys}, ops: [{{{step}}}]}}" for step in steps for keys in ("a", "[a, b]")]
    for number, rule in enumerate(rules):
        (Path(folder) / f"rule-{number}").write_text(f"tensorgraft: 1\nrules: [{rule}]\n")
