tensorgraft: 1
name: transformers-vit-to-timm
former_hashes: [1be70e9354f21679]
description: |
  A ViT as transformers publishes it, to timm's VisionTransformer.
  With a target of another resolution, the position table is resized to fit.
params:
  grid:               # [rows, columns] of patches; needed only without a target, or when not square
  new_head: false     # leave the classifier out, and make the target's afresh
let:
  vit: <'vit.' if has_source('vit.embeddings.cls_token') else ''>   # a bare ViTModel has no prefix
  layer: <vit>encoder.layer
  headless: <has_target('<k...>') and not has_target('head.<p>')>   # a target without a classifier
rules:
  - from: <vit>embeddings.cls_token
    to: cls_token
  - from: <vit>embeddings.position_embeddings
    to: pos_embed
    expect: 1
    ops:
      - resize_pos_embed:
          grid: <grid if given('grid') else None>
          prefix_tokens: 1
          mode: bicubic
          align_corners: false
          antialias: false
        when: given('grid') or has_target('pos_embed') and shape(source) != shape(target)
  - from: <vit>embeddings.patch_embeddings.projection.<p>
    to: patch_embed.proj.<p>

  - from: <layer>.<i>.layernorm_before.<p>
    to: blocks.<i>.norm1.<p>
  - from:
      - <layer>.<i>.attention.attention.query.<p>
      - <layer>.<i>.attention.attention.key.<p>
      - <layer>.<i>.attention.attention.value.<p>
    to: blocks.<i>.attn.qkv.<p>
    ops:
      - concat: {dim: 0}
  - from: <layer>.<i>.attention.output.dense.<p>
    to: blocks.<i>.attn.proj.<p>
  - from: <layer>.<i>.layernorm_after.<p>
    to: blocks.<i>.norm2.<p>
  - from: <layer>.<i>.intermediate.dense.<p>
    to: blocks.<i>.mlp.fc1.<p>
  - from: <layer>.<i>.output.dense.<p>
    to: blocks.<i>.mlp.fc2.<p>

  - from: <vit>layernorm.<p>
    to: norm.<p>
  - from: classifier.<p>
    when: not (new_head or headless)
    to: head.<p>
    optional: true
  - drop: [classifier.<p>, <vit>pooler.dense.<p>]   # timm has no pooler
    optional: true
  - init: head.<p>
    when: new_head
    optional: true
unmatched: error
