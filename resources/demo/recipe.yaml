# One link is left for you: drag `head` onto `classifier`.
tensorgraft: 1
description: The demo pair, with a rename, a qkv split and a resize
rules:
  # The grid grows from 8x8 to 12x12, and the class token stays as it is.
  - from: pos_embed
    to: embeddings.position
    ops:
      - resize_pos_embed: {grid: [12, 12], prefix_tokens: 1, mode: bicubic, align_corners: false, antialias: false}
  - from: cls_token
    to: embeddings.cls_token
  - from: patch_embed.proj.<p>
    to: embeddings.patches.<p>
  # One matrix holds q, k and v, in that order.
  - from: blocks.<i>.attn.qkv.<p>
    to:
      - layers.<i>.attention.query.<p>
      - layers.<i>.attention.key.<p>
      - layers.<i>.attention.value.<p>
    ops:
      - split: {dim: 0}
  - from: blocks.<i>.attn.proj.<p>
    to: layers.<i>.attention.output.<p>
  - from: blocks.<rest...>
    to: layers.<rest>
