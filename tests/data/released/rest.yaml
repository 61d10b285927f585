tensorgraft: 1
description: From rest.source.safetensors to rest.target.safetensors
rules:
  - from: fc.<p>
    to: classifier.<p>
  - from: module.<rest...>
    to: <rest>
unmatched: error
