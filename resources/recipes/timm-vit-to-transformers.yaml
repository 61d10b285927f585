tensorgraft: 1
name: timm-vit-to-transformers
former_hashes: [9f6f432c97e81ccb]
description: |
  timm's VisionTransformer, to a ViTForImageClassification that from_pretrained loads.
  Layer scale, register tokens and average pooling have no place there, and are refused.
params:
  num_heads:          # for config.json; needed for a folder when there is no target
  grid:               # [rows, columns] of patches; needed only to resize without a target, or when not square
  new_head: false     # leave the classifier out, and make the target's afresh
let:
  layer: vit.encoder.layer
  width: <shape('cls_token', -1)>
  patch: <shape('patch_embed.proj.weight', -1)>
  side: <isqrt(shape('pos_embed', 1) - 1)>
  headless: <has_target('<k...>') and not has_target('classifier.<p>')>   # a target without a classifier
  vit_config:
    model_type: vit
    architectures: [ViTForImageClassification]
    image_size: "<[n * patch for n in grid] if given('grid') else side * patch>"
    patch_size: <patch>
    num_channels: <shape('patch_embed.proj.weight', 1)>
    hidden_size: <width>
    num_hidden_layers: <count('blocks.<i>.norm1.weight')>
    num_attention_heads: <num_heads>
    intermediate_size: <shape('blocks.0.mlp.fc1.weight', 0)>
    qkv_bias: <has_source('blocks.0.attn.qkv.bias')>
    hidden_act: gelu
    layer_norm_eps: 1.0e-6
    num_labels: <shape('head.weight', 0) if has_source('head.weight') and not new_head else 0>
rules:
  - from: cls_token
    to: vit.embeddings.cls_token
  - from: pos_embed
    to: vit.embeddings.position_embeddings
    expect: 1
    ops:
      - resize_pos_embed:
          grid: <grid if given('grid') else None>
          prefix_tokens: 1
          mode: bicubic
          align_corners: false
          antialias: false
        when: given('grid') or has_target('vit.embeddings.position_embeddings') and shape(source) != shape(target)
  - from: patch_embed.proj.<p>
    to: vit.embeddings.patch_embeddings.projection.<p>

  - from: blocks.<i>.norm1.<p>
    to: <layer>.<i>.layernorm_before.<p>
  - from: blocks.<i>.attn.qkv.<p>
    to:
      - <layer>.<i>.attention.attention.query.<p>
      - <layer>.<i>.attention.attention.key.<p>
      - <layer>.<i>.attention.attention.value.<p>
    ops:
      - split: {dim: 0}
  - from: blocks.<i>.attn.proj.<p>
    to: <layer>.<i>.attention.output.dense.<p>
  - from: blocks.<i>.norm2.<p>
    to: <layer>.<i>.layernorm_after.<p>
  - from: blocks.<i>.mlp.fc1.<p>
    to: <layer>.<i>.intermediate.dense.<p>
  - from: blocks.<i>.mlp.fc2.<p>
    to: <layer>.<i>.output.dense.<p>

  - from: norm.<p>
    to: vit.layernorm.<p>
  - drop: head.<p>
    when: new_head or headless
    optional: true
  - from: head.<p>
    to: classifier.<p>
    optional: true
  - init: classifier.<p>
    when: new_head
    optional: true
unmatched: error
output:
  files:
    config.json: <None if has_target('<k...>') else vit_config>   # a target's own is carried over
