"""Print as JSON the operations and devices in a frozen graph."""

import json
import sys
from pathlib import Path

import tensorflow as tf

nodes = tf.GraphDef.FromString(Path(sys.argv[1]).read_bytes()).node
placeholders = [node.name for node in nodes if node.op.startswith("Placeholder")]
found = {"ops": sorted({node.op for node in nodes}), "devices": sorted({node.device for node in nodes})}
print(json.dumps({**found, "placeholders": placeholders}))
