# The bundled model's, for episodes with the `small` rig.
model:
  preset: small
rules: closed-loop
batch_size: 32
steps: 5000
validate_every: 500
validation_samples: 384
optimiser:
  muon: true
  learning_rate: 5e-3
  betas: [0.9, 0.98]
  weight_decay: 0.03
  warmup_steps: 50
  final_fraction: 0.01
  clip_norm: 10
loss:
  discount: 0.3
  all_proposals: 0.02
  path: 0.7
  axes: [1, 2, 4]
  score: 2
  sub_scores: 2
  imitation_distance_m: 1.5
  mapping: 1
  corners: 0.03
  validity: 1.5
  objects: 1
  sights: 0.3
augmentation:
  hide_target: 0.01
  route_noise_m: 0.6
