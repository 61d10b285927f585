tensorgraft: 1
name: vit-resize
former_hashes: [7ac0f4e0b2160334]
description: |
  A ViT or DeiT in timm's layout, at another image size.
  With a target, what the source lacks is initialised by its kind of layer.
params:
  image_size:         # [height, width] or one number; may be left out when a square target settles it
  from_image_size:    # likewise, for a source whose grid is not square
  new_head: false     # leave the classifiers out, so that the target's are made afresh
let:
  patch: <shape('patch_embed.proj.weight')[-2:]>
  new_size: <image_size if is_list(image_size) else [image_size] * 2>
  old_size: <from_image_size if is_list(from_image_size) else [from_image_size] * 2>
require:
  - that: given('image_size') or has_target('pos_embed')
    message: give the new size with --set image_size=…, or give a target
  - that: not given('image_size') or len(new_size) == 2
    message: image_size is [height, width] or one number
rules:
  - from: pos_embed
    expect: 1
    ops:
      - resize_pos_embed:
          grid: <[new_size[n] // patch[n] for n in range(2)] if given('image_size') else None>
          from_grid: <[old_size[n] // patch[n] for n in range(2)] if given('from_image_size') else None>
          prefix_tokens: <2 if has_source('dist_token') else 1>
          mode: bilinear
          align_corners: false
          antialias: false
  - drop: <head:head|head_dist>.<p>
    when: new_head or has_target('<k...>') and not has_target(f'{head}.<p>')
    optional: true
  - init: <k...>
    optional: true
