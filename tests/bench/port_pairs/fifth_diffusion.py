"""A fifth set of pairs of diffusion models."""

import diffusers
import torch
from diffusers.models.autoencoders.autoencoder_kl_wan import WanEncoder3d
from diffusers.models.embeddings import IPAdapterPlusImageProjection
from diffusers.models.unets.unet_motion_model import AnimateDiffTransformer3D
from torch.nn import functional as F

from . import fifth_diffusion_models as models
from . import fifth_dit_models as dits
from .diffusion import unet_names
from .fourth_diffusion_models import grid
from .pair import Pair, call, exposed, imitate_tensorflow, noisy, normal
from .state import TO_QKV, reordered

HEADS = {"num_attention_heads": dits.HEADS, "attention_head_dim": dits.HEAD}
ADDED_QKV = [f"add_{name}_proj" for name in "qkv"]
FEED_FORWARD = {r"(ff|ff_context)\.fc1": r"\1.net.0.proj", r"(ff|ff_context)\.fc2": r"\1.net.2"}
FINAL_LAYER = {"final_layer.adaLN_modulation.lin": "norm_out.linear", "final_layer.linear": "proj_out"}
STREAMS = {
    r"txt\.norm.(.)_norm": r"attn.norm_added_\1",
    r"(img\.)?norm\.(.)_norm": r"attn.norm_\2",
    r"img\.proj": "attn.to_out.0",
    r"txt\.proj": "attn.to_add_out",
    r"img\.mlp": "ff",
    r"txt\.mlp": "ff_context",
}


def split_streams(state):
    state.split("img.qkv", [f"attn.{name}" for name in TO_QKV])
    state.split("txt.qkv", [f"attn.{name}" for name in ADDED_QKV])
    return state.change("final_layer.adaLN", reordered(1, 0)).rename(STREAMS | FINAL_LAYER)


def qwen_image():
    model = diffusers.QwenImageTransformer2DModel(
        in_channels=16,
        out_channels=4,
        num_layers=2,
        **HEADS,
        joint_attention_dim=24,
        axes_dims_rope=dits.AXES,
    )
    return exposed(
        model,
        lambda self, img, t, txt: call(self, img, txt, timestep=t / 1000, img_shapes=[(1, 4, 4)]).sample,
    )


def pack_qwen_image(state):
    state.join([f"attn.{name}" for name in TO_QKV], "img.qkv")
    state.join([f"attn.{name}" for name in ADDED_QKV], "txt.qkv")
    return state.change("_mod", lambda w: w.unflatten(0, (6, -1)).transpose(0, 1).flatten(0, 1)).rename(
        {
            "time_text_embed.timestep_embedder.linear_": "time_in.fc",
            "transformer_": "",
            "_mod.1": ".mod.lin",
            "_mlp.net.0.proj": ".mlp.fc1",
            "_mlp.net.2": ".mlp.fc2",
            "attn.norm_added_(.)": r"txt.norm.\1_norm",
            "attn.norm_(.)": r"img.norm.\1_norm",
            "attn.to_out.0": "img.proj",
            "attn.to_add_out": "txt.proj",
            "norm_out.linear": "norm_out.lin",
        }
    )


def flux2():
    model = diffusers.Flux2Transformer2DModel(
        in_channels=16,
        num_layers=2,
        num_single_layers=2,
        **HEADS,
        joint_attention_dim=24,
        timestep_guidance_channels=64,
        axes_dims_rope=(4, 4, 4, 4),
    )

    def forward(self, img, t, txt, guidance, img_ids, txt_ids):
        return call(self, img, txt, t, img_ids, txt_ids, guidance).sample

    return exposed(model, forward)


def flux2_inputs():
    img, t, txt = noisy(12, 16, context=(5, 24))()
    places = F.pad(grid(3, 4), (1, 1)).float(), F.pad(torch.arange(5.0)[:, None], (3, 0))
    return img, t / 1000, txt, 0.01 + 0.03 * torch.rand(2), *places


def flux2_to_diffusers(state):
    return split_streams(state).rename(
        {
            "img_in": "x_embedder",
            "txt_in": "context_embedder",
            "time_in.fc": "time_guidance_embed.timestep_embedder.linear_",
            "guidance_in.fc": "time_guidance_embed.guidance_embedder.linear_",
            "double_blocks": "transformer_blocks",
            "single_blocks": "single_transformer_blocks",
            r"\.lin\.": ".linear.",
            r"(ff|ff_context)\.0": r"\1.linear_in",
            r"(ff|ff_context)\.2": r"\1.linear_out",
            "linear1": "attn.to_qkv_mlp_proj",
            "linear2": "attn.to_out",
        }
    )


def hunyuan_video():
    model = diffusers.HunyuanVideoTransformer3DModel(
        4,
        4,
        **HEADS,
        num_layers=1,
        num_single_layers=2,
        num_refiner_layers=1,
        guidance_embeds=False,
        text_embed_dim=24,
        pooled_projection_dim=20,
        rope_axes_dim=dits.AXES,
    )
    return exposed(
        model,
        lambda self, video, t, txt, pooled: (
            call(self, video, t, txt, torch.ones(txt.shape[:2]), pooled).sample
        ),
    )


def hunyuan_video_to_diffusers(state):
    names = [f"attn.{name}" for name in TO_QKV]
    state.split("linear1", [*names, "proj_mlp"], lambda w: w.split([32, 32, 32, 128]))
    return split_streams(state.split("self_attn_qkv", names)).rename(
        {
            "img_in": "x_embedder.proj",
            "txt_in.input_embedder": "txt_in.proj_in",
            "txt_in.block": "txt_in.token_refiner.refiner_blocks.0",
            "(t_embedder|time_in).fc": "time_text_embed.timestep_embedder.linear_",
            "(c_embedder|vector_in).fc": "time_text_embed.text_embedder.linear_",
            "txt_in": "context_embedder",
            "self_attn_proj": "attn.to_out.0",
            "adaLN_modulation.lin": "norm_out.linear",
            r"\.mlp": ".ff",
            "double_block": "transformer_blocks.0",
            "single_blocks": "single_transformer_blocks",
            "img.mod.lin": "norm1.linear",
            "txt.mod.lin": "norm1_context.linear",
            "mod.lin": "norm.linear",
            "linear2": "proj_out",
        }
        | FEED_FORWARD
    )


def ltx_video():
    def forward(self, x, t, context):
        return call(self, x, context, t, None, 2, 3, 3, rope_interpolation_scale=(1, 32, 32)).sample

    model = diffusers.LTXVideoTransformer3DModel(
        12, 12, **HEADS, cross_attention_dim=dits.WIDTH, num_layers=2, caption_channels=24
    )
    return exposed(model, forward)


def ltx_to_diffusers(state):
    return state.rename(
        FEED_FORWARD
        | {
            "patchify_proj": "proj_in",
            "adaln_single": "time_embed",
            r"emb\.fc": "emb.timestep_embedder.fc",
            r"\.fc": ".linear_",
            "([qk])_norm": r"norm_\1",
            "to_out": "to_out.0",
        }
    )


def cogview3():
    def forward(self, latent, t, txt, sizes):
        original, crop, target = sizes.unbind(1)
        return call(self, latent, txt, t, original, target, crop).sample

    model = diffusers.CogView3PlusTransformer2DModel(
        in_channels=4,
        num_layers=3,
        **HEADS,
        out_channels=4,
        text_embed_dim=24,
        time_embed_dim=20,
        condition_dim=8,
        pos_embed_max_size=8,
    )
    return exposed(model, forward)


def cogview3_to_diffusers(state):
    state.split("query_key_value", [f"attn1.{name}" for name in TO_QKV])
    return state.change("final_layer.adaLN", reordered(1, 0)).rename(
        {
            "time_embed.fc": "time_condition_embed.timestep_embedder.linear_",
            "label_emb.fc": "time_condition_embed.condition_embedder.linear_",
            r"adaln_modules.(\d).lin": r"layers.\1.norm1.linear",
            "layers": "transformer_blocks",
            "dense": "attn1.to_out.0",
            "mlp": "ff",
        }
        | FEED_FORWARD
        | FINAL_LAYER
    )


def controlnet():
    def forward(self, latent, t, context, hint):
        down, middle = call(self, latent, t, context, hint, return_dict=False)
        return *down, middle

    model = diffusers.ControlNetModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        block_out_channels=(32, 64),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=24,
        attention_head_dim=4,
        conditioning_embedding_out_channels=(8, 16),
    )
    return exposed(model, forward)


def controlnet_to_diffusers(state):
    hint = ["conv_in", "blocks.0", "blocks.1", "conv_out"]
    return state.rename(
        {
            "middle_block_out": "controlnet_mid_block",
            "zero_convs": "controlnet_down_blocks",
            r"input_hint_block.(\d)": lambda m: f"controlnet_cond_embedding.{hint[int(m[1]) // 2]}",
        }
        | {f"^{theirs}": ours for ours, theirs in unet_names(1).items()}
    )


def ddpm():
    model = diffusers.UNet2DModel(
        8,
        block_out_channels=(16, 32),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        attention_head_dim=None,
        norm_num_groups=8,
        norm_eps=1e-6,
        downsample_padding=0,
        flip_sin_to_cos=False,
        freq_shift=1,
    )
    return exposed(model, lambda self, image, t: call(self, image, t).sample)


def ddpm_to_diffusers(state):
    state.change("kernel", lambda w: w.T if w.ndim == 2 else w.permute(3, 2, 0, 1))
    return state.change("shortcut.kernel", lambda w: w[..., None, None]).rename(
        {
            "kernel|gamma": "weight",
            "beta": "bias",
            r"temb.dense(\d)": lambda m: f"time_embedding.linear_{int(m[1]) + 1}",
            r"^down\.(\d)": r"down_blocks.\1.resnets.0",
            "^mid": "mid_block.resnets",
            r"^up\.(\d)": lambda m: f"up_blocks.{int(m[1]) // 2}.resnets.{int(m[1]) % 2}",
            "^(down|up)sample": r"\1_blocks.0.\1samplers.0.conv",
            r"attn\.norm": "attn.group_norm",
            r"attn\.([qkv])": r"attn.to_\1",
            r"resnets.(\d).attn": r"attentions.\1",
            "proj_out": "to_out.0",
            "temb_proj": "time_emb_proj",
            "nin_": "conv_",
            "norm_out": "conv_norm_out",
        }
    )


def wan_encoder():
    model = WanEncoder3d(dim=12, z_dim=8, dim_mult=[1, 2], num_res_blocks=1, temperal_downsample=[False])
    return exposed(model, lambda self, video: call(self, video))


def wan_encoder_to_mlx(state):
    state.change("weight", lambda w: w.movedim(1, -1)).change("(qkv|proj).weight", lambda w: w.flatten(1))
    return state.change("gamma", torch.flatten).rename(
        {
            "gamma": "weight",
            r"resample\.1\.": "",
            "mid_block.resnets.0": "middle.0",
            "mid_block.attentions.0": "middle.1",
            "mid_block.resnets.1": "middle.2",
        }
    )


def motion_module():
    model = AnimateDiffTransformer3D(
        4,
        8,
        32,
        num_layers=2,
        norm_num_groups=8,
        positional_embeddings="sinusoidal",
        num_positional_embeddings=8,
    )
    return exposed(model, lambda self, frames: call(self, frames, num_frames=5))


def motion_to_diffusers(state):
    return state.rename(
        {
            r"attention_blocks.(\d)": lambda m: f"attn{int(m[1]) + 1}",
            r"norms.(\d)": lambda m: f"norm{int(m[1]) + 1}",
            "ff_norm": "norm3",
            "pe$": "pos_embed.pe",
        }
    )


def resampler():
    return IPAdapterPlusImageProjection(28, 24, 40, depth=3, dim_head=16, heads=3, num_queries=4)


def resampler_to_diffusers(state):
    return state.split("to_kv", TO_QKV[1:]).rename(
        {
            r"0\.norm1": "ln0",
            r"0\.norm2": "ln1",
            r"0\.to_": "attn.to_",
            "to_out": "to_out.0",
            r"1\.0\.(weight|bias)": r"ff.0.\1",
            r"1\.1\.weight": "ff.1.net.0.proj.weight",
            r"1\.3\.weight": "ff.1.net.2.weight",
        }
    )


RESNET_BIASES = r"(time_emb_proj|conv1|conv2|conv_shortcut)\.bias"

# Biases are free where only their sum matters, or where a softmax or a norm removes them.
PAIRS = [
    # Nothing uses the text that leaves the last block.
    Pair(
        "qwen-image-packed",
        qwen_image,
        dits.PackedQwenImage,
        noisy(16, 16, context=(5, 24)),
        pack_qwen_image,
        free="blocks.1.txt.(mod|qkv|norm.q|proj|mlp)",
    ),
    Pair("flux2-diffusers", dits.Flux2, flux2, flux2_inputs, flux2_to_diffusers),
    Pair(
        "hunyuan-video-diffusers",
        dits.HunyuanVideo,
        hunyuan_video,
        lambda: (*noisy(4, 2, 6, 6, context=(5, 24))(), torch.randn(2, 20)),
        hunyuan_video_to_diffusers,
        free="(refiner.*to_k|embedder.linear_2).bias",
    ),
    Pair("ltx-diffusers", dits.LtxVideo, ltx_video, noisy(18, 12, context=(5, 24)), ltx_to_diffusers),
    # Nothing uses the text that leaves the last block.
    Pair(
        "cogview3-diffusers",
        dits.SatCogView,
        cogview3,
        lambda: (*noisy(4, 8, 8, context=(5, 24))(), torch.randint(64, (2, 3, 2)).float()),
        cogview3_to_diffusers,
        free="blocks.2.norm1|embedder.linear_2.bias",
    ),
    Pair(
        "controlnet-diffusers",
        models.ControlNet,
        controlnet,
        lambda: (*noisy(4, 8, 8, context=(5, 24))(), torch.randn(2, 3, 16, 16)),
        controlnet_to_diffusers,
        free=f"{RESNET_BIASES}|(^conv_in|conv_out).bias",
    ),
    Pair(
        "ddpm-diffusers",
        lambda: imitate_tensorflow(models.Ddpm()),
        ddpm,
        noisy(3, 8, 8),
        ddpm_to_diffusers,
        trained=False,
        free=f"{RESNET_BIASES}|to_k.bias",
    ),
    Pair(
        "wan-encoder-mlx",
        wan_encoder,
        models.MlxWanEncoder,
        normal(3, 4, 8, 8),
        wan_encoder_to_mlx,
        free="(to_qkv|blocks.2.conv(2|_shortcut)).bias",
    ),
    Pair(
        "animatediff-diffusers",
        models.MotionModule,
        motion_module,
        lambda: (torch.randn(10, 32, 3, 3),),
        motion_to_diffusers,
    ),
    Pair("ip-adapter-diffusers", models.Resampler, resampler, normal(9, 28), resampler_to_diffusers),
]
