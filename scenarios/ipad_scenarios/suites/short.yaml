# yaml-language-server: $schema=schema.json
title: Short bundled suite
expect: succeeds
scenarios:
  - routes: short
