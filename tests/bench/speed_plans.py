"""Each piece of work as a Tensorgraft recipe and as a BrainSurgery plan. speed_script.py has the Python."""

RECIPES = {
    "rearrange": """
  - from: blocks.<i>.attn.qkv.<p>
    to: [layers.<i>.attn.q.<p>, layers.<i>.attn.k.<p>, layers.<i>.attn.v.<p>]
    ops: [{split: {dim: 0}}]
  - from: [blocks.<i>.mlp.gate.<p>, blocks.<i>.mlp.up.<p>]
    to: layers.<i>.mlp.gate_up.<p>
    ops: [{concat: {dim: 0}}]
  - from: blocks.<rest...>
    to: layers.<rest>
""",
    "transpose": """
  - from: <name...>.weight
    ops: [{permute: [1, 0]}]
""",
}


TRANSPOSE = "permute: [1, 0]"
# The title, the input, and the ops that take all of its tensors to one.
CHAINS = [
    ("`scale`", "table", ["scale: 0.3"]),
    ("`permute`", "table", [TRANSPOSE]),
    ("`scale`, `permute`", "table", ["scale: 0.3", TRANSPOSE]),
    ("The same on half of the rows", "half-table", ["scale: 0.3", TRANSPOSE]),
    ("`merge_lora`", "adapted", ["merge_lora: 8"]),
    ("`merge_lora`, `permute`", "adapted", ["merge_lora: 8", TRANSPOSE]),
    ("`resize_pos_embed`", "positions", ["resize_pos_embed: 128"]),
    ("32 times `scale`, `permute`", "matrix", ["scale: 1.01", TRANSPOSE] * 32),
    ("32 times `pad` with the mean, `permute`", "matrix", ["pad: {after: 1, with: mean}", TRANSPOSE] * 32),
]


def chain_recipe(keys, ops):
    return f"tensorgraft: 1\nrules:\n  - {{from: [{', '.join(keys)}], to: w, ops: [{', '.join(ops)}]}}\n"


def recipe(work):
    return "tensorgraft: 1\nrules:" + RECIPES[work]


def brainsurgery_transforms(work, shapes, dtype=None):
    if work == "cast":
        return [{"cast_": {"target": ".*", "to": dtype}}]
    if work == "transpose":
        return [
            {"permute": {"from": r"(.*)\.weight", "to": r"\1.turned", "order": [1, 0]}},
            {"delete": {"target": r".*\.weight"}},
            {"move": {"from": r"(.*)\.turned", "to": r"\1.weight"}},
        ]
    # Its split and concat take one tensor at a time.
    steps = []
    for key, shape in shapes.items():
        if ".qkv." in key:
            parts = [key.replace("qkv", part) for part in "qkv"]
            steps.append({"split": {"from": key, "to": parts, "sizes": [shape[0] // 3] * 3, "dim": 0}})
        elif ".gate." in key:
            parts = [key, key.replace("gate", "up")]
            steps.append({"concat": {"from": parts, "to": key.replace("gate", "gate_up"), "dim": 0}})
    return [
        *steps,
        {"delete": {"target": r".*\.(qkv|gate|up)\..*"}},
        {"move": {"from": r"blocks\.(.*)", "to": r"layers.\1"}},
    ]
