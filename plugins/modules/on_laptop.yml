---
DOCUMENTATION:
  module: on_laptop
  short_description: Run a step of tfherd on the control machine
  description:
    - For this collection's roles only. It makes no connection. Use it with C(run_once).
  author: The tfherd authors
  options:
    step:
      description: One of tfherd's steps, as C(module.function). It gets any other options.
      type: str
      required: true
