# The paper's main scenario: PASCAL-Context, pretrained Swin-T, 50 rounds (Table 2)
rounds: 50
clients_per_task: 2
tasks:
  sal: active
  semseg: inactive
  edge: inactive
  parts: left
  normals: new
data:
  name: pascal-context
  size: [512, 512]
  holdout: 0
model:
  encoder: swin_tiny_patch4_window7_224.ms_in1k
  decoder_width: 48
  decoder_norm: instance
  head_start: random
  embedding_width: 256
train:
  lr: 1e-4
  weight_decay: 1e-4
  batch_size: 4
