tensorgraft: 1
name: pvt-to-transformers
former_hashes: [d2aa8b61afd5d7a7]
description: The original Pyramid Vision Transformer, of any size, to a folder that PvtForImageClassification loads.
params:
  num_heads: [1, 2, 5, 8]   # for each stage; the shapes cannot tell
let:
  stages: <range(1, count('patch_embed<s>.proj.weight') + 1)>
  widths: <[shape(f'patch_embed{s}.proj.weight', 0) for s in stages]>
  patches: <[shape(f'patch_embed{s}.proj.weight', -1) for s in stages]>
  image_size: <isqrt(shape('pos_embed1', 1)) * patches[0]>
  embedding: pvt.encoder.patch_embeddings.<s-1>
  block: pvt.encoder.block.<s-1>.<i>
require:
  - that: len(stages) != 0
    message: this is not a PVT checkpoint, since it has no patch_embed1.proj.weight
  - that: len(num_heads) == len(stages) and all(widths[s-1] % num_heads[s-1] == 0 for s in stages)
    message: num_heads needs one count for each stage, which divides that stage's width
rules:
  - from: pos_embed<s>
    to: <embedding>.position_embeddings
    expect: <len(stages)>
  - from: patch_embed<s>.proj.<p>
    to: <embedding>.projection.<p>
  - from: patch_embed<s>.norm.<p>
    to: <embedding>.layer_norm.<p>
  - from: cls_token
    to: pvt.encoder.patch_embeddings.<len(stages)-1>.cls_token

  - from: block<s>.<i>.norm<n>.<p>
    to: <block>.layer_norm_<n>.<p>
  - from: block<s>.<i>.attn.q.<p>
    to: <block>.attention.self.query.<p>
  - from: block<s>.<i>.attn.kv.<p>
    to: [<block>.attention.self.key.<p>, <block>.attention.self.value.<p>]
    ops:
      - split: {dim: 0}
  - from: block<s>.<i>.attn.sr.<p>
    to: <block>.attention.self.sequence_reduction.<p>
    optional: true
  - from: block<s>.<i>.attn.norm.<p>
    to: <block>.attention.self.layer_norm.<p>
    optional: true
  - from: block<s>.<i>.attn.proj.<p>
    to: <block>.attention.output.dense.<p>
  - from: block<s>.<i>.mlp.fc<n>.<p>
    to: <block>.mlp.dense<n>.<p>

  - from: norm.<p>
    to: pvt.encoder.layer_norm.<p>
  - from: head.<p>
    to: classifier.<p>
    optional: true
unmatched: error
output:
  files:
    config.json:
      model_type: pvt
      architectures: [PvtForImageClassification]
      image_size: <image_size>
      num_channels: <shape('patch_embed1.proj.weight', 1)>
      num_encoder_blocks: <len(stages)>
      depths: <[count(f'block{s}.<i>.norm1.weight') for s in stages]>
      hidden_sizes: <widths>
      patch_sizes: <patches>
      strides: <patches>
      num_attention_heads: <num_heads>
      mlp_ratios: <[shape(f'block{s}.0.mlp.fc1.weight', 0) // widths[s-1] for s in stages]>
      sequence_reduction_ratios:
        <[shape(f'block{s}.0.attn.sr.weight', -1) if has_source(f'block{s}.0.attn.sr.weight') else 1 for s in stages]>
      qkv_bias: <has_source('block1.0.attn.q.bias')>
      hidden_act: gelu
      layer_norm_eps: 1.0e-6
      num_labels: <shape('head.weight', 0)>
    preprocessor_config.json:
      image_processor_type: PvtImageProcessor
      do_resize: true
      size: {height: <image_size>, width: <image_size>}
      resample: 2   # bilinear
      do_rescale: true
      rescale_factor: <1 / 255>
      do_normalize: true
      image_mean: [0.485, 0.456, 0.406]
      image_std: [0.229, 0.224, 0.225]
