"""A simulated nvidia-smi. It answers --query-gpu and --query-compute-apps as NVIDIA's manual describes."""

from dataclasses import dataclass

from tests.lab.host import Host

_FIRST_DRIVER_WITH_COMPUTE_CAP = 510

# The table's first row names its columns. Like the real program, it refuses a field that it does not know.
_PROGRAM = r"""#!/bin/sh
for argument; do
    case $argument in
        --query-gpu=*) table=gpus fields=${argument#*=} ;;
        --query-compute-apps=*) table=apps fields=${argument#*=} ;;
        --format=csv,noheader,nounits) plain=yes ;;
        *) echo "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help."; exit 2 ;;
    esac
done
[ -n "$plain" ] || exit 2
exec awk -F '|' -v fields="$fields" '
    NR == 1 {
        for (i = 1; i <= NF; i++) column[$i] = i
        count = split(fields, asked, ",")
        for (i = 1; i <= count; i++) if (!(asked[i] in column)) {
            printf "Field \"%s\" is not a valid field to query.\n\n", asked[i]
            exit 2
        }
        next
    }
    { for (i = 1; i <= count; i++) printf "%s%s", $column[asked[i]], (i < count ? ", " : "\n") }
' "$0.$table"
"""


@dataclass(frozen=True)
class Card:
    name: str = "GeForce GTX 1080 Ti"
    capability: str = "6.1"
    used: int = 2  # MiB
    busy: int | str = 0  # per cent, or [Not Supported]
    computing: bool = False


def install(host: Host, *cards: Card, driver: str = "418.87.01") -> None:
    columns = 8 if int(driver.partition(".")[0]) >= _FIRST_DRIVER_WITH_COMPUTE_CAP else 7
    fields = "index uuid memory.used memory.total utilization.gpu driver_version name compute_cap"
    gpus, apps = [fields.split()], [["gpu_uuid", "pid"]]
    for index, card in enumerate(cards):
        uuid = f"GPU-{index:08x}-0000-0000-0000-000000000000"
        gpus.append([index, uuid, card.used, 11178, card.busy, driver, card.name, card.capability])
        apps += [[uuid, 4000 + index]] * card.computing
    for table, rows in (("gpus", gpus), ("apps", apps)):
        text = "".join("|".join(map(str, row[:columns])) + "\n" for row in rows)
        (host.bin / f"nvidia-smi.{table}").write_text(text)
    host.add_program("nvidia-smi", _PROGRAM)
