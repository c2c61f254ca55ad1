# The paper's five tasks and timeline on small synthetic scenes, for a laptop
rounds: 50
clients_per_task: 2
tasks:
  sal: active
  semseg: inactive
  edge: inactive
  parts: left
  normals: new
data:
  name: scenes
  size: [48, 48]
  augment: {scale: [1, 1], jitter: false}
model:
  encoder: small
train:
  lr: 0.008
  samples_per_round: 32
eval:
  every: 5
  subset: 32
  thresholds: 19
