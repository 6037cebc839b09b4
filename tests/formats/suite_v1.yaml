format_version: 1
title: Every key of a suite of routes
seeds: [0, 1]
expect: [completes, no collision]
tolerance: 2
towns: .
scenarios:
  - routes: all
    ids: [DynamicObjectCrossing.1]
    types: [DynamicObjectCrossing]
    seeds: [3]
    expect: [succeeds, stays on the road, no red light, stops at signs, score at least 90]
  - generate: AccidentTwoWays
    town: Millbrook
    count: 1
    generator_seed: 5
    sweep:
      frequency: [[40, 90]]
      sun_altitude_angle: [70, -20]
