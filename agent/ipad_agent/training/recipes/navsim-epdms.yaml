# The released network for NAVSIM, taught v2.2's EPDMS, with an output for each sub-score that one
# scene decides. Extended comfort depends on the plan before, so it has no output and no label.
model:
  preset: navsim
  sub_scores:
    - no_at_fault_collisions
    - drivable_area_compliance
    - driving_direction_compliance
    - traffic_light_compliance
    - ego_progress
    - time_to_collision_within_bound
    - lane_keeping
    - history_comfort
    - score
rules: epdms
backbone_weights: timm/resnet34.a1_in1k
batch_size: 64
epochs: 20
gpu_precision: 16-mixed
loss:
  sub_scores: 0.125  # Together the eight count as much as the score.
  corners: 0.1
  validity: 1
augmentation:
  grid_mask: 0.7
