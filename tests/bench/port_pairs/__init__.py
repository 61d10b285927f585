"""Model-written pairs of tiny models that score `tensorgraft port`: five sets, written apart from it."""

from importlib import import_module

SETS = {"first": "", "second": "second_", "third": "third_", "fourth": "fourth_", "fifth": "fifth_"}
KINDS = ["language", "vision", "audio", "diffusion", "impossible"]


def pairs_in(prefixes, kinds):
    return [
        pair
        for prefix in prefixes
        for kind in kinds
        for pair in import_module(f".{prefix}{kind}", __name__).PAIRS
    ]


DOMAINS = {kind: pairs_in(SETS.values(), [kind]) for kind in KINDS}
PAIRS = {pair.name: pair for pairs in DOMAINS.values() for pair in pairs}
