# One link is left for you: drag `head.weight` onto `classifier.weight`. Then press Prove.
tensorgraft: 1
description: The demo pair, one small language model that was written twice
rules:
  - from: tokens.weight
    to: embeddings.weight
  # One matrix holds q, k and v, in that order.
  - from: blocks.<i>.attn.qkv.weight
    to:
      - layers.<i>.attention.query.weight
      - layers.<i>.attention.key.weight
      - layers.<i>.attention.value.weight
    ops:
      - split: {dim: 0}
  - from: blocks.<i>.attn.proj.weight
    to: layers.<i>.attention.output.weight
  # The norms and the MLPs keep their names.
  - from: blocks.<rest...>
    to: layers.<rest>
  - from: norm.weight
    to: final_norm.weight
