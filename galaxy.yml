---
namespace: tfherd
name: cluster
version: 0.1.0
readme: README.md
authors:
  - The tfherd authors
description: Turn Linux machines that you reach by SSH into a TensorFlow 1.14 training cluster
license_file: LICENSE
tags:
  - linux
  - tools
# The archive holds only Ansible's part. All else comes with the Python package, which its plugins import.
build_ignore:
  - ".*"
  - "*.tar.gz"
  - "*__pycache__"
  - Makefile
  - _tfherd_shared
  - benchmarks
  - data
  - dist
  - inventory
  - jobs
  - launcher
  - mkdocs.yml
  - pyproject.toml
  - runs
  - runtimes
  - site
  - templates
  - tests
  - tfherd
  - trainer
