# yaml-language-server: $schema=schema.json
title: Every scenario type
seeds: [0, 1, 2]
expect: succeeds
scenarios:
  - routes: all
