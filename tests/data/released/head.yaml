# Mismatch: 9 outputs against 3: a new head (head.weight, head.bias).
# The source has nothing for head.weight, head.bias.
tensorgraft: 1
description: From head.source.safetensors to head.target.safetensors
rules:
  # The target has no place for these.
  - drop: head.<p>
  - from: net.<rest...>
    to: <rest>
  # A new head, which needs training.
  - keep: head.<p>
unmatched: error
