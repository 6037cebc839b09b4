format_version: 1
title: Every key of a suite of NAVSIM scenes
navsim:
  metric: epdms
  data: navsim
  split: navtest
  metric_cache: metric_cache
  tokens: [0012e45]
  render_cameras: true
  extend_plans: true
