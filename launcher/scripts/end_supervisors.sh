# End this run's supervisords on this machine, and with them its tasks: those of the $launches named.
for live in "$run"/hosts/*/live; do
    alive "$live" || continue
    case " $launches " in *" $launch "*) ;; *) continue ;; esac
    case $claims in trial*) # its supervisord is its sweep's, so the keeper must end it
        touch "$run/stop"
        while alive "$live"; do sleep 1; done
        continue
        ;;
    esac
    kill "$pid" 2>/dev/null || true
    waited=0
    while alive "$live"; do
        waited=$((waited + 1))
        [ "$waited" -lt 30 ] || kill -KILL "$pid" 2>/dev/null || true
        sleep 1
    done
done

# The children of a supervisord that was killed outright. launcher/_supervisor/processes.py tells of their mark.
for live in "$run"/hosts/*/live; do
    launch=
    if alive "$live" || [ -z "$launch" ]; then continue; fi
    case $claims in trial*) continue ;; esac
    for marked in $(grep -lsF "TFHERD_TASK=$launch/" /proc/[0-9]*/environ); do
        marked=${marked#/proc/}
        kill -KILL "${marked%/*}" 2>/dev/null || true
    done
done
