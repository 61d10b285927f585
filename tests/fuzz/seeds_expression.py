"""Every line of the built-in recipes that has a placeholder, and the expression inside it."""

import re
from pathlib import Path

RECIPES = Path(__file__).resolve().parents[2] / "resources" / "recipes"
MORE = [
    "{n: f'{p}{n}' for n in range(i) if 1 < n <= 2}",
    "[-7 // 2 ** i % 3, config.names[1:]] * 2",
    "'.'.join('a.b c.d'.split('.', 2)[::-1] + p.split()[-1:0:-2])",
    "[[a * b for b in range(a)] for n, (a, c) in enumerate(zip([1, 2], sorted(config))) if n for k in [1]]",
    "[str(n) for n in range(40)].index('7') + len({k: v for k, v in config.items()})",
    "{n: p for n in range(40)}.get(i, float('1e-5')) in [p.replace({'w': 'k', 'ke': ''})]",
    "value('args/heads', 1) + metadata('a.b') + keys_in_order('<k...>')[0] if reversing() else 0",
]


def write_seeds(folder):
    text = "".join(recipe.read_text() for recipe in sorted(RECIPES.iterdir()))
    seeds = MORE + re.findall(r": (.*<.*)", text) + re.findall(r"<(.*)>", text)
    seeds += re.findall(r">-\n +<(.*?)>\n", text, re.DOTALL)
    for number, seed in enumerate(sorted(set(seeds))):
        (Path(folder) / f"expression-{number}").write_text(seed)
