# shellcheck disable=SC2016
# Take the relay's TLS key from standard input, to call its server at $endpoint. $relay is launcher/_standalone/relay.py.
mkdir -p "$place"
export RELAY="$relay" RELAY_KEY="$place/taker.pem" RELAY_BIN="${rsync%/*}" RELAY_ENDPOINT="$endpoint"
trap 'rm -f "$RELAY_KEY"; rmdir "$place" 2>/dev/null || true' EXIT
trap exit HUP PIPE TERM
cat >"$RELAY_KEY"

if [ -x "$RELAY_BIN/python3" ]; then
    call='exec "$RELAY_BIN/python3" -IS -c "$RELAY" call "$RELAY_KEY" "$RELAY_ENDPOINT"'
else
    # A bare host was sent an openssl with its rsync.
    call='OPENSSL_CONF=/dev/null exec "$RELAY_BIN/openssl" s_client -tls1_3 -connect "$RELAY_ENDPOINT" -cert "$RELAY_KEY"'
    call=$call' -CAfile "$RELAY_KEY" -no-CApath -no-CAstore -verify_return_error -quiet -no_ign_eof -nocommands'
    # Behind a firewall it would wait for minutes, so a first call has 5 s.
    sh -c "$call" </dev/null >/dev/null &
    waited=0
    while kill -0 $! 2>/dev/null; do
        if sleep 0.05; then waited=$((waited + 1)); else sleep 1 && waited=$((waited + 20)); fi
        [ "$waited" -lt 100 ] || kill $!
    done
    wait $!
fi

# pull NAME TARGET copies from that host.
pull() {
    mkdir -p "${2%/*}"
    "$rsync" --recursive --perms --chmod=u=rwX,go= --whole-file --inplace --no-motd --timeout=60 \
        --blocking-io --rsh="sh -c '$call'" "source::relay/$1" "$2" </dev/null >&2 || return
    [ -e "$2" ] || return 23 # over a remote shell, rsync's daemon keeps it to itself that a file is missing
}

# Print the archive $1 as that host gets it, piece by piece. Each piece is checked before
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
