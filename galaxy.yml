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
build_ignore:
  - .ansible
  - .ci
  - .editable
  - .venv
  - runs
  - tests
