tensorgraft: 1
description: From stacked.source.safetensors to stacked.target.safetensors
rules:
  - from: layer.<e>.mlp.fc<j>.<p>
    to: layer.mlp.fc<j>.<p>
    ops:
      - stack: {dim: 0, over: e}
unmatched: error
