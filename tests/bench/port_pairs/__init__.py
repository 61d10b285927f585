"""Model-written pairs of tiny models that score `tensorgraft port`, written apart from its search."""

from . import audio, diffusion, impossible, language, vision

DOMAINS = {
    "language": language.PAIRS,
    "vision": vision.PAIRS,
    "audio": audio.PAIRS,
    "diffusion": diffusion.PAIRS,
    "impossible": impossible.PAIRS,
}
PAIRS = {pair.name: pair for pairs in DOMAINS.values() for pair in pairs}
