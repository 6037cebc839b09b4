# yaml-language-server: $schema=../scenarios/ipad_scenarios/suites/schema.json
title: Pull-request gate
seeds: [0, 1]
expect: [completes, no collision]
scenarios:
  - routes: all
    types: [ControlLoss, HardBreakRoute]
  - generate: DynamicObjectCrossing
    sweep:
      crossing_angle: [0, 20]
      sun_altitude_angle: [70, -20]
    expect: [no collision, score at least 90]
