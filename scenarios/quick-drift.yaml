# quick with uneven shares, drop-out, and drifting classes and appearance
extends: quick
dropout: 0.1
data:
  partition: dirichlet
drift:
  classes: {strength: 0.8}
  appearance: {strength: 0.5}
