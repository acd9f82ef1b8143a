"""The few {{ names }} that a job may use. All other text, braces included, stays as it is."""

import re
from collections.abc import Mapping

NAMES = (
    "ps_hosts",
    "worker_hosts",
    "chief_host",
    "job_name",
    "task_index",
    "cluster_json",
    "data_dir",
    "model_dir",
)
_PLACEHOLDER = re.compile(r"\{\{\s*(" + "|".join(NAMES) + r")\s*\}\}")


def used(text: str) -> set[str]:
    return set(_PLACEHOLDER.findall(text))


def without_spaces(text: str) -> str:
    """So that splitting a command into words keeps each placeholder whole."""
    return _PLACEHOLDER.sub(r"{{\1}}", text)


def filled(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values[match[1]], text)
