---
DOCUMENTATION:
  module: on_host
  short_description: Run a step of tfherd against one host
  description:
    - For this collection's roles only. The host needs a POSIX shell, and no Python.
  author: The tfherd authors
  options:
    step:
      description: A function of the Python package C(tfherd.steps), as C(module.function). It gets any other options.
      type: str
      required: true
