# quick, shrunk until a run takes a fraction of a second
extends: quick
rounds: 5
clients_per_task: 1
tasks: {sal: active, semseg: inactive, depth: left, normals: new}
data: {size: [16, 16], train_images: 60, test_images: 12}
model: {decoder_width: 4, embedding_width: 8}
train: {lr: 0.008, samples_per_round: 8}
eval: {every: 2, subset: 4}
