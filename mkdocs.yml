---
site_name: tfherd
site_description: A TensorFlow 1.14 training cluster from machines that you reach by SSH
theme:
  name: readthedocs
  highlightjs: false # which would come from the internet
use_directory_urls: false # so that site/index.html opens without a server
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - first-cluster.md
      - photos-to-a-chip.md
      - scripts.md
      - many-runs.md
      - speed.md
      - troubleshooting.md
  - Data and models:
      - data.md
      - trainer.md
      - images.md
      - detection.md
      - text.md
      - keras.md
      - pretrained.md
      - export.md
  - Hosts and runs:
      - gpus.md
      - runtimes.md
      - connections.md
      - queue.md
      - seeing.md
      - comparing.md
      - results.md
      - recovery.md
      - security.md
      - all-reduce.md
      - playbooks.md
  - Reference:
      - reference.md
      - commands.md
      - flags.md
      - formats.md
      - benchmarks.md
      - testing.md
      - architecture.md
