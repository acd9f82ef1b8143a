# Let the hosts that have $secret, a TLS key, read the folder $served by rsync, for as long as the laptop sends lines.
# $program is launcher/_standalone/relay.py.
mkdir -p "$place" "$served"
trap 'kill $! 2>/dev/null || true; wait; rm -rf "$place"' EXIT
trap exit HUP PIPE TERM
echo "$secret" >"$place/key.pem"
# shellcheck disable=SC2086
printf '%s\n' $peers >"$place/peers"
printf '%s\n' 'use chroot = no' 'reverse lookup = no' 'log file = /dev/null' '[relay]' 'path = %SERVED%' \
    'list = no' >"$place/rsyncd.conf"
rm -f "$place/said"
SERVED=$served TFHERD_PEERS=$place/peers LD_PRELOAD=$LD_PRELOAD_ LD_LIBRARY_PATH=${LD_LIBRARY_PATH_:-} \
    "$tools/bin/python3" -I -c "$program" serve "$place/key.pem" "$port" \
    "$tools/bin/rsync" --server --daemon --config="$place/rsyncd.conf" . </dev/null >"$place/said" 2>/dev/null &
while [ ! -s "$place/said" ] && kill -0 $! 2>/dev/null; do sleep 0.05 || sleep 1; done
section end
while read -r _ && [ -e "$place/key.pem" ]; do :; done
