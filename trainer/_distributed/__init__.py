"""Tasks and devices: joining the cluster, and how variables lie on the ps."""
