# pull NAME TARGET copies from another host. That host's server may need a moment to come up.
pull() {
    mkdir -p "${2%/*}"
    tries=0
    until RSYNC_PASSWORD=$secret "$rsync" --recursive --perms --chmod=u=rwX,go= --whole-file --inplace --no-motd \
        --contimeout=5 --timeout=60 "rsync://tfherd@$endpoint/relay/$1" "$2" </dev/null >&2; do
        failure=$? tries=$((tries + 1))
        [ "$failure" = 10 ] && [ "$tries" -lt 3 ] || return "$failure"
        sleep 1
    done
}

# Print the archive $1 as that host gets it, piece by piece. It travels unencrypted, so each piece is checked before
# it is unpacked: here for the tools, and for other layers by the tools' Python, which is quicker at it.
pull_pieces() {
    number=0
    for expected in $pieces; do
        waited=0
        rm -f "$place/piece" # or rsync could take it for the next, by its size and time
        until pull "$1.$number" "$place/piece" 2>/dev/null; do
            [ $? = 23 ] && [ "$waited" -lt 600 ] || return 1 # rsync's code for a file that is not there yet
            waited=$((waited + 1))
            sleep 1
        done
        [ "$layer" != "$tools" ] || case $(sha256sum <"$place/piece") in "$expected"*) ;; *) return 1 ;; esac
        cat "$place/piece"
        number=$((number + 1))
    done
}
