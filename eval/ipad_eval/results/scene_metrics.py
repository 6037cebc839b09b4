"""The metrics that `ipad score` offers, by the names that users and stored runs give them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ipad_sim.core.errors import InputError
from ipad_sim.replay.rules import EPDMS, PDMS, REACTIVE_EPDMS, Rules

TWO_STAGE = replace(REACTIVE_EPDMS, name="epdms-two-stage", version="NAVSIM v2.2, reactive traffic")
METRICS = (PDMS, EPDMS, REACTIVE_EPDMS, TWO_STAGE)


def metric_named(name: str, traffic: str | None = None) -> Rules:
    """What `--metric` and `--traffic` ask for. Each metric has its own traffic by default."""
    rules = next((rules for rules in METRICS if rules.name == name.strip().lower()), None)
    if rules is None:
        raise InputError(
            f"--metric {name}: choose pdms (NAVSIM v1.1), epdms (v2.2) or epdms-two-stage. "
            "For one stage with reactive traffic, use --metric epdms --traffic reactive."
        )
    if (rules := rules.with_options(traffic=traffic)) not in METRICS:
        raise InputError("Two-stage EPDMS always has reactive traffic. Leave out --traffic.")
    return rules


def metric_of(identity: Mapping[str, Any]) -> Rules:
    """The metric of a stored run."""
    stored = identity["metric"], identity["metric version"]
    for rules in METRICS:
        if (rules.name, rules.version) == stored:
            return rules
    raise InputError(f"The run's metric, {' of '.join(stored)}, is not known. Upgrade ipad-drive.")


def metric_label(rules: Rules) -> str:
    """A metric's name and version. Scores under different ones are not comparable."""
    return f"{rules.name.upper()} ({rules.version})"
