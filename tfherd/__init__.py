"""The laptop's side of tfherd. Nothing in this package imports TensorFlow."""

from _tfherd_shared import old_imports

old_imports.enable(__name__)
