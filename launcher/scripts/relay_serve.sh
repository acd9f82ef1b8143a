# Let the run's other hosts read the folder $served by rsync, for as long as the laptop sends lines.
mkdir -p "$place" "$served"
echo "tfherd:$secret" >"$place/secrets"
# shellcheck disable=SC2086
printf '%s\n' $peers >"$place/peers"
printf '%s\n' 'use chroot = no' 'reverse lookup = no' 'log file = /dev/null' '[relay]' 'path = %SERVED%' \
    'list = no' 'auth users = tfherd' 'secrets file = %PLACE%/secrets' >"$place/rsyncd.conf"
SERVED=$served PLACE=$place TFHERD_PEERS=$place/peers LD_PRELOAD=$LD_PRELOAD_ LD_LIBRARY_PATH=${LD_LIBRARY_PATH_:-} \
    "$tools/bin/rsync" --daemon --no-detach --config="$place/rsyncd.conf" --port="$port" </dev/null >/dev/null 2>&1 &
trap 'kill $! 2>/dev/null; wait; rm -rf "$place"' EXIT
trap exit HUP PIPE TERM
section end
while read -r _ && [ -e "$place/secrets" ]; do :; done
