"""A net whose chief is held up after it has dismissed the ps, as on a busy host."""

import time

from tests.scripts.own_nets import linear  # noqa: F401
from trainer._distributed import cluster

dismiss = cluster.dismiss


def dismiss_and_linger(session, dismissals):
    dismiss(session, dismissals)
    time.sleep(2)


cluster.dismiss = dismiss_and_linger
