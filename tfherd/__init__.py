"""The laptop's side of tfherd. Nothing in this package imports TensorFlow."""

import sys

from tfherd import _moved

sys.meta_path.append(_moved.Modules())
