"""A fourth set of pairs that no mapping makes agree. Each one's mapping is the nearest miss."""

from .fourth_audio import wavlm, wavlm_to_torchaudio
from .fourth_audio_models import WavLm
from .fourth_diffusion import hunyuan, hunyuan_to_diffusers, padded_captions
from .fourth_diffusion_models import HunyuanDit
from .fourth_language import gpt_oss, gpt_oss_to_original
from .fourth_language_models import gpt_oss as original_gpt_oss
from .fourth_vision import esrgan_to_basicsr
from .fourth_vision_models import RrdbNet, old_esrgan
from .pair import Pair, normal, tokens

PAIRS = [
    Pair(
        "lost-sinks",
        gpt_oss,
        lambda: original_gpt_oss(sinks=False),
        tokens(),
        lambda state: gpt_oss_to_original(state).drop("sinks"),
        possible=False,
    ),
    Pair(
        "other-slope",
        old_esrgan,
        lambda: RrdbNet(slope=0.01),
        normal(3, 8, 8),
        esrgan_to_basicsr,
        possible=False,
    ),
    # Only some far positions fall into another bucket.
    Pair(
        "wider-buckets", wavlm, lambda: WavLm(farthest=32), normal(170), wavlm_to_torchaudio, possible=False
    ),
    Pair(
        "unrotated-queries",
        lambda: HunyuanDit(rotate_cross=False),
        hunyuan,
        padded_captions,
        hunyuan_to_diffusers,
        possible=False,
    ),
]
