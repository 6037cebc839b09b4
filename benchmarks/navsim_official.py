"""The official side of `navsim_scenes.py`, run by an interpreter that imports NAVSIM v1.1.

For each line `[log file, frame]` on standard input, it caches that scene as NAVSIM's metric
caching does and prints the CPU seconds that this took. Reading the log is not counted.
"""

import gc
import json
import os
import pickle
import sys
import time
from pathlib import Path

from navsim.common.dataclasses import Scene, SensorConfig
from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario

processor = MetricCacheProcessor(sys.argv[1], force_feature_computation=True)
for line in sys.stdin:
    log, present = json.loads(line)
    frames = pickle.loads(Path(log).read_bytes())[present - 3 : present + 11]
    gc.collect()
    started = time.process_time()
    scene = Scene.from_scene_dict_list(frames, None, 4, 10, SensorConfig.build_no_sensors())
    scenario = NavSimScenario(scene, os.environ["NUPLAN_MAPS_ROOT"], "nuplan-maps-v1.0")
    processor.compute_metric_cache(scenario)
    print(time.process_time() - started, flush=True)
