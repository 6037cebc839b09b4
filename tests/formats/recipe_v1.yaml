format_version: 1
model:
  views:
  - {name: front, width: 384, height: 96}
  - {name: left, width: 128, height: 48}
  - {name: right, width: 128, height: 48}
  - {name: back, width: 128, height: 48}
  colour_order: rgb
  status: scaled
  target_optional: true
  replan_period_s: 0.25
  origin: [0.0, 0.0, 0.0]
  origin_height_m: 0.0
  patch: 4
  widths: [16, 32, 64]
  depths: [0, 1, 2]
  neck_levels: 2
  neck_smoothing: false
  image_summary: true
  proposals: 16
  poses: 6
  iterations: 2
  channels: 64
  heads: 4
  mlp_width: 96
  dropout: 0.0
  self_anchors: query
  pillars: full
  heights_m: [0.0, 1.2, 4.0]
  offset_spread: 0.2
  half_length_m: 2.45
  half_width_m: 1.2
  centre_ahead_m: 1.4
  decode_last: true
  pose_rates: [4.0, 0.7, 0.15]
  corner_unit_m: 10.0
  query_init: factored
  label_steps: 6
  sub_scores: [score, imitation, no_at_fault_collisions, drivable_area_compliance, traffic_light_compliance,
    stop_sign_compliance, ego_progress, time_to_collision_within_bound, path_keeping, comfort]
  choice: {score: 1.0, no_at_fault_collisions: 1.0, drivable_area_compliance: 1.0, traffic_light_compliance: 1.0,
    stop_sign_compliance: 1.0}
  consensus: 0.2
rules: embedded
backbone_weights: null
batch_size: 32
steps: 5000
epochs: null
validate_every: 500
validation_samples: 512
seed: 0
gpu_precision: bf16-mixed
freeze_batch_norm: false
optimiser:
  learning_rate: 0.005
  betas: [0.9, 0.98]
  weight_decay: 0.03
  warmup_steps: 50
  final_fraction: 0.01
  clip_norm: 5.0
  muon: true
loss:
  proposals: 1.0
  discount: 0.3
  all_proposals: 0.25
  axes: [1.0, 2.0, 4.0]
  score: 2.0
  sub_scores: 1.0
  imitation_distance_m: 1.5
  mapping: 1.5
  corners: 0.05
  validity: 1.5
augmentation: {grid_mask: 0.0, colour: 0.0, hide_speed: 0.08, hide_target: 0.03}
