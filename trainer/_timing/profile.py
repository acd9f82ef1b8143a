"""The flag `profile_steps`: a trace of a few of the chief's steps, for Perfetto."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.client.timeline import Timeline

from _tfherd_shared.files import write_whole

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 10
_ROWS_OF_A_DEVICE = 10_000


class Profile:
    def __init__(self, model_dir: Path, steps: int, steps_left: int) -> None:
        self._folder, self._wanted = model_dir / "profile", steps
        self._to_skip = min(_WARM_UP_STEPS, max(0, steps_left - steps))
        self._steps: list[int] = []
        self._traces: list[Any] = []

    @property
    def options(self) -> Any:
        """For the next step's calls. None unless it is traced."""
        is_traced = not self._to_skip and len(self._steps) < self._wanted
        return tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE) if is_traced else None

    def add(self, metadata: Any) -> None:
        self._traces.append(metadata.step_stats)

    def stepped(self, step: int) -> None:
        if self._to_skip:
            self._to_skip -= 1
        elif len(self._steps) < self._wanted:
            self._steps.append(step)
            if len(self._steps) == self._wanted:
                self.write()

    def write(self) -> None:
        """Also for a run that ends sooner."""
        if not (self._steps and self._traces):
            return
        merged = tf.RunMetadata().step_stats
        devices: dict[str, Any] = {}
        for device in (device for trace in self._traces for device in trace.dev_stats):
            if device.device.startswith("/host:"):  # the same operations again, by thread
                continue
            if device.device not in devices:
                name = device.device.replace("/", " ").strip()  # Perfetto shows only a path's last part
                devices[device.device] = merged.dev_stats.add(device=name)
            devices[device.device].node_stats.extend(device.node_stats)
        for device in merged.dev_stats:  # Timeline puts them in rows that do not overlap only if in order
            device.node_stats.sort(key=lambda node: node.all_start_micros)
        path = self._folder / f"steps-{self._steps[0]}-{self._steps[-1]}.json"
        self._folder.mkdir(exist_ok=True)
        chrome = json.loads(Timeline(merged).generate_chrome_trace_format(show_dataflow=False))
        for event in (event for event in chrome["traceEvents"] if "tid" in event):
            # Perfetto reads row 0 as the row with its device's number, and drops what then overlaps.
            event["tid"] += _ROWS_OF_A_DEVICE * (event["pid"] + 1)
        write_whole(path, json.dumps(chrome).encode())
        log.info("wrote profile/%s, which ui.perfetto.dev opens", path.name)
        self._steps, self._traces, self._wanted = [], [], 0


class TracedSession:
    """Stands for a session, and traces its calls while the profile wants that."""

    def __init__(self, session: Any, profile: Profile) -> None:
        self._session, self._profile = session, profile

    def run(self, fetches: Any, feed_dict: Any = None) -> Any:
        options, metadata = self._profile.options, tf.RunMetadata()
        values = self._session.run(fetches, feed_dict, options, metadata)
        if options:
            self._profile.add(metadata)
        return values
