---
DOCUMENTATION:
  module: on_host
  short_description: Run a step of tfherd against one host
  description:
    - For this collection's roles only. The host needs a POSIX shell, and no Python.
  author: The tfherd authors
  options:
    step:
      description: One of tfherd's steps, as C(module.function). It gets any other options.
      type: str
      required: true
