---
# 2 ps and 3 workers, with every host variable. Task indices follow the order in each group.
ps:
  hosts:
    cpu1.example.org:
    cpu2.example.org:
      tfherd_port: 7000 # the first port to try
workers:
  hosts:
    gpu1.example.org: # workers 0 (the chief) and 1
      tfherd_workers: 2
      tfherd_gpus: "0,1" # the ids of nvidia-smi; or auto, or none
      tfherd_home: /scratch/me/tfherd # the only folder written on the host
    gpu2.example.org: # worker 2
      tfherd_address: gpu2-fast.example.org # where the other tasks reach it
      tfherd_python: ~/envs/tf114/bin/python # instead of the shipped runtime
