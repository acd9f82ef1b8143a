# Everything the plan needs to know about this host, in one call that writes nothing.
absolute() {
    case $1 in
        /*) printf '%s\n' "$1" ;;
        "~" | "~/"*) printf '%s\n' "$HOME${1#"~"}" ;;
        *) printf '%s\n' "$HOME/$1" ;;
    esac
}
home=$(absolute "$home")
run=$home/runs/$name

section system
uname -sm
section user_home
printf '%s\n' "$HOME"
section home
printf '%s\n' "$home"
section ssh_connection
echo "${SSH_CONNECTION:-}"

section missing_paths
[ -z "$python" ] || [ -x "$(absolute "$python")" ] || echo tfherd_python
[ -z "$data_on_hosts" ] || [ -e "$(absolute "$data_on_hosts")" ] || echo data_on_hosts

section listening
cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | while read -r _ address _ state _; do
    [ "$state" != 0A ] || echo "${address##*:}"
done

if [ "$wants_gpus" = yes ] && command -v nvidia-smi >/dev/null 2>&1; then
    if gpus=$(nvidia-smi --query-gpu=index,memory.used,memory.total,utilization.gpu --format=csv,noheader,nounits 2>&1)
    then section gpus
    else section gpu_error
    fi
    printf '%s\n' "$gpus"
fi

section folders
for folder in "$home"/layers/* "$home"/runs/*/code/* "$home"/runs/*/data/*; do
    [ ! -d "$folder" ] || printf '%s\n' "${folder#"$home"/}"
done

section other_claims
for live in "$home"/runs/*/hosts/*/live; do
    case $live in "$run"/*) continue ;; esac
    if alive "$live"; then echo "$claims"; fi
done

show_run
show_file inputs.json "$run/inputs.json"
show_file trainer.json "$run/model/trainer.json"
show_file checkpoint "$run/model/checkpoint"
show_file staged "$run/hosts/$host/staged/digest"
