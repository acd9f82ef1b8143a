# Comes before every script here. They need only a POSIX shell, its basic utilities and tar.
# The laptop sets their variables; most get $home, $run (the run's folder) and $host.
set -eu
umask 077

# Read a supervisord's `live` file into $pid, $launch and $claims. True if that very process still runs here.
alive() {
    [ -f "$1" ] && read -r boot pid born launch claims <"$1" || return 1
    read -r this_boot </proc/sys/kernel/random/boot_id
    [ "$boot" = "$this_boot" ] || return 1
    { read -r stat <"/proc/$pid/stat"; } 2>/dev/null || return 1
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    [ "$1" != Z ] && [ "${20}" = "$born" ]
}

section() {
    printf '\n== %s\n' "$1"
}

# On NFS, a read fails with ESTALE if another host replaces the file meanwhile. The next finds the new one.
show_file() {
    section "$1"
    for _ in 1 2 3 4; do
        [ -f "$2" ] || return 0
        if shown=$(cat "$2" 2>/dev/null); then
            printf '%s\n' "$shown"
            return
        fi
    done
    cat "$2"
}

# The launches come first: a run that ends in between is then seen as ended, not as vanished.
show_run() {
    section launches
    for live in "$run"/hosts/*/live; do
        if alive "$live"; then echo "$launch $claims"; fi
    done
    section may_come_back
    [ ! -f "$run/hosts/$host/frozen/come-back" ] || echo yes
    show_file run.json "$run/run.json"
    show_file keeper.json "$run/.tfherd/keeper.json"
}

# WSL keeps nvidia-smi where an SSH login does not look.
has_nvidia_smi() {
    nvidia_smi=$(PATH=$PATH:/usr/lib/wsl/lib && command -v nvidia-smi)
}

# A GPU that has fallen off its bus can hang nvidia-smi. Exit code 14 only warns of a corrupted infoROM.
ask_nvidia() {
    set -- "$nvidia_smi" "$1" --format=csv,noheader,nounits
    if command -v timeout >/dev/null; then set -- timeout 60 "$@"; fi
    "$@" 2>&1 || [ $? = 14 ]
}

# With $brief, only their load.
show_gpus() {
    has_nvidia_smi || return 0
    query=--query-gpu=index,uuid,memory.used,memory.total,utilization.gpu,driver_version,name
    if gpus=$(ask_nvidia "$query,compute_cap") || gpus=$(ask_nvidia "$query"); then
        # A driver refuses a whole query for one field that it does not know.
        if [ -z "${brief:-}" ]; then
            section computing
            ask_nvidia --query-compute-apps=gpu_uuid,used_memory,process_name ||
                ask_nvidia --query-compute-apps=gpu_uuid || true
            section gpu_modes
            ask_nvidia --query-gpu=uuid,display_active,mig.mode.current ||
                ask_nvidia --query-gpu=uuid,display_active || true
        fi
        section gpus
    else
        section gpu_error
    fi
    printf '%s\n' "${gpus:-it gave no answer}"
}

show_gpu_processes() {
    section gpu_processes
    ! has_nvidia_smi || ask_nvidia --query-compute-apps=gpu_uuid,pid,used_memory,process_name || true
}

# Rename folder $1 to $2, unless a host that shares this home got there first.
put_in_place() {
    [ -d "$2" ] || mv "$1" "$2"
    rm -rf "$1" "${2:?}/${1##*/}"
}

launcher() {
    PYTHONPATH=$tfherd "$tools/bin/python3" -sPm launcher "$1" "$run" "$host"
}
