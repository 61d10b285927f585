tensorgraft: 1
description: From fused.source.safetensors to fused.target.safetensors
rules:
  - from: [layer.<i>.attn.query.<p>, layer.<i>.attn.key.<p>, layer.<i>.attn.value.<p>]
    to: layer.<i>.attn.qkv.<p>
    ops:
      - concat: {dim: 0}
  - from: <rest...>
unmatched: error
