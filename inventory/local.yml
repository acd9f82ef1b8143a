---
# The default: 1 ps and 2 workers on this machine's CPU. It needs no sshd.
all:
  hosts:
    localhost:
      ansible_connection: local
      tfherd_workers: 2
      tfherd_gpus: none
ps:
  hosts:
    localhost:
workers:
  hosts:
    localhost:
