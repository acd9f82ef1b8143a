"""Move folders, and of them only what changed. Paths on the host are relative to its tfherd_home."""

from collections.abc import Callable

from tfherd._transport import parcels
from tfherd._transport.link import Link
from tfherd._transport.order import Order
from tfherd._transport.rsync import Rsync


def pull(link: Link, order: Order, done: Callable[[float], None]) -> int:
    """Leaves in `order.waiting` just what differs from `order.target`. Returns the bytes received."""
    order.waiting.mkdir(parents=True, exist_ok=True)
    if rsync := Rsync.over(link, may_download=False):  # a laptop that only fetches needs no internet
        return rsync.pull(order, done)
    return parcels.pull(link, order, done)
