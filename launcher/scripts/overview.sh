# For `ls` and `gpus`, which add a line that calls these. They write nothing, and start no process for each run.
section ssh_connection
echo "${SSH_CONNECTION:-}"
case $home in "~" | "~/"*) home=$HOME${home#"~"} ;; esac

enter_runs() {
    [ -e "$home/runs" ] && { cd "$home/runs" || exit; }
}

show_lives() {
    section "$1"
    for live in */hosts/*/live */errands/*/live; do
        if alive "$live"; then echo "$live $launch $claims"; fi
    done
}

show_cards() {
    show_gpus
    processes=$(show_gpu_processes)
    printf '%s\n' "$processes"
    section me
    id -u
    section owners
    printf '%s\n' "$processes" | while IFS=', ' read -r _ pid _; do
        case $pid in "" | *[!0-9]*) ;; *) stat -c '%n %u %U' "/proc/$pid" 2>/dev/null || true ;; esac
    done
    ! enter_runs || show_lives lives
}

show_runs() {
    enter_runs || return 0
    show_lives lives
    section paths
    runs= documents= apart= unmeasured=
    for name in *; do
        case $name in -* | *[!A-Za-z0-9._-]*) continue ;; esac
        [ -d "$name" ] || continue
        runs="$runs $name"
        for path in "$name/run.json" "$name/.tfherd/keeper.json" "$name/model/best/scores.json"; do
            [ ! -f "$path" ] || documents="$documents $path"
        done
        for path in "$name" "$name/id" "$name/collected" "$name/work-data" "$name"/hosts/* "$name"/hosts/*/frozen/come-back; do
            [ ! -e "$path" ] || printf '%s\n' "$path"
        done
        # A shipped folder is named by its content, so the laptop may know its size already.
        for path in "$name"/code/* "$name"/data/* "$name"/weights/*; do
            case ${path##*/} in *[!0-9a-f]*) continue ;; esac
            printf '%s\n' "$path"
            apart="$apart --exclude=$path"
            case " $measured " in *" ${path##*/} "*) continue ;; esac
            unmeasured="$unmeasured $path" measured="$measured ${path##*/}"
        done
        [ ! -d "$name/work-data" ] || apart="$apart --exclude=$name/work-data"
    done
    # shellcheck disable=SC2086
    printf '%s\n' $documents
    [ -n "$runs" ] || return 0

    # Twice if one fails: see show_file.
    # shellcheck disable=SC2086
    for attempt in 1 2; do
        section "documents$attempt"
        if [ -z "$documents" ] || head -v -c 16000000 $documents 2>/dev/null; then break; fi
    done
    # Again, for a trial that has started meanwhile.
    show_lives later_lives

    section inode
    ls -di .
    patiently=
    if command -v timeout >/dev/null; then patiently="timeout 10"; fi
    section sizes
    # shellcheck disable=SC2086
    $patiently du -skH $apart $runs 2>/dev/null || true
    # shellcheck disable=SC2086
    [ -z "$unmeasured" ] || $patiently du -skl $unmeasured 2>/dev/null || true
}
