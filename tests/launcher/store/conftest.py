from tests.tfherd.conftest import cache  # noqa: F401
