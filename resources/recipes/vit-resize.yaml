tensorgraft: 1
name: vit-resize
former_hashes: [7ac0f4e0b2160334, d864af3e6742c34d]
description: |
  A ViT or DeiT in timm's layout, at another image size.
  With a target, what the source lacks is initialised by its kind of layer.
params:
  image_size:         # [height, width] or one number; may be left out when a square target settles it
  from_image_size:    # likewise, for a source whose grid is not square
  preset:             # resample as that library does; left out, it is bilinear without antialiasing
  prefix_tokens:      # the positions before the grid; left out, the tokens and the table's length settle it
  new_head: false     # leave the classifiers out, so that the target's are made afresh
choices:
  preset: [timm, transformers, torchvision, scenic]
let:
  patch: <shape('patch_embed.proj.weight')[-2:]>
  new_size: <image_size if is_list(image_size) else [image_size] * 2>
  old_size: <from_image_size if is_list(from_image_size) else [from_image_size] * 2>
  new_grid: <[new_size[n] // patch[n] for n in range(2)] if given('image_size') else None>
  old_grid: <[old_size[n] // patch[n] for n in range(2)] if given('from_image_size') else None>
  length: <shape('pos_embed', -2)>
  target_length: <target_shape('pos_embed', -2) if has_target('pos_embed') else None>
  tokens: <sum(prod(shape(name)[:-1]) for name in keys('<t:cls|dist|reg>_token'))>
  # The table has a position for each token, or for none, or for the class and distillation tokens alone.
  counts: <[n for n in sorted([0, tokens, 2 if has_source('dist_token') else 1]) if n < length]>
  for_source: >-
    <[n for n in counts if (length - n == prod(old_grid) if old_grid else
    isqrt(length - n) ** 2 == length - n or new_grid and length - n == prod(new_grid))]>
  for_both: >-
    <[n for n in for_source if target_length == None or n < target_length and
    target_length - n == (prod(new_grid) if new_grid else isqrt(target_length - n) ** 2)]>
  prefix: >-
    <prefix_tokens if given('prefix_tokens') else
    0 if target_length == length and not new_grid and not old_grid else
    fail(f'the {length} positions of the table fit no grid; give the size that it was made for with
    --set from_image_size=[HEIGHT,WIDTH], or the positions before the grid with --set prefix_tokens=…')
    if not for_source else
    fail(f'the {target_length} positions of the target are not {for_source[-1]} before a grid, as the
    source has them; check --set image_size and from_image_size, which grids that are not square need')
    if not for_both else
    fail(f'the table may have {for_both[0]} or {for_both[-1]} positions before its grid; give the size that
    it was made for with --set from_image_size=…')
    if for_both[0] != for_both[-1] else for_both[0]>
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
          grid: <new_grid>
          from_grid: <old_grid>
          prefix_tokens: <prefix>
          preset: <preset if given('preset') else None>
          mode: <None if given('preset') else 'bilinear'>
  - drop: <head:head|head_dist>.<p>
    when: new_head or has_target('<k...>') and not has_target(f'{head}.<p>')
    optional: true
  - init: <k...>
    optional: true
