"""Start the trainer's server with these flags, and print as JSON the GPU memory settings that it has."""

import json

from trainer import flags
from trainer._distributed.cluster import Member

if __name__ == "__main__":
    member = Member(flags.parse())
    gpu = member.server.server_def.default_session_config.gpu_options
    print(json.dumps({"grows": gpu.allow_growth, "fraction": gpu.per_process_gpu_memory_fraction}))
