"""Every line of the built-in recipes that has a placeholder, and the expression inside it."""

import re
from pathlib import Path

RECIPES = Path(__file__).resolve().parents[2] / "resources" / "recipes"
MORE = ["{n: f'{p}{n}' for n in range(i) if 1 < n <= 2}", "[-7 // 2 ** i % 3, config.names[1:]] * 2"]


def write_seeds(folder):
    text = "".join(recipe.read_text() for recipe in sorted(RECIPES.iterdir()))
    seeds = MORE + re.findall(r": (.*<.*)", text) + re.findall(r"<(.*)>", text)
    for number, seed in enumerate(sorted(set(seeds))):
        (Path(folder) / f"expression-{number}").write_text(seed)
