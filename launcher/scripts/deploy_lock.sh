# Be the only deploy or clean of this run, for as long as the laptop sends lines. The answer comes before "== end".
lock=$home/incoming/${run##*/}.deploying
# With $only_looks, just tell of a holder that has not our $mark.
if [ -n "${only_looks:-}" ]; then
    if [ ! -d "$lock" ] || [ -e "$lock/mark-$mark" ]; then exit; fi
    before=$(cat "$lock/holder" 2>/dev/null) || true
    sleep 3
    if now=$(cat "$lock/holder" 2>/dev/null) && [ "$now" != "$before" ]; then
        section holder
        echo "${now#* }"
    fi
    exit
fi
mkdir -p "${lock%/*}"
beat() {
    echo "$(date +%s) $who" >"$lock/$$.new" && mv "$lock/$$.new" "$lock/holder"
}

# A holder that was killed lets go within a moment, and one that lost its network falls silent.
waited=0 first_beat=
until mkdir "$lock" 2>/dev/null; do
    { read -r last_beat holder <"$lock/holder"; } 2>/dev/null || last_beat=${first_beat:-0}
    first_beat=${first_beat:-$last_beat}
    if [ "$last_beat" -gt "$((first_beat + 1))" ] && [ "$first_beat" != 0 ]; then
        section holder
        echo "$holder"
        section end
        exit
    fi
    [ "$first_beat" != 0 ] || first_beat=
    [ ! -e "$lock/mark-${mark:-}" ] || first_beat= # an earlier role of this playbook, which is letting go
    waited=$((waited + 1))
    [ "$waited" -lt 10 ] || rm -rf "$lock"
    [ "$waited" -lt 12 ] || exit
    sleep 1
done
: >"$lock/$$"
: >"$lock/mark-${mark:-}"
trap '[ ! -e "$lock/$$" ] || rm -rf "$lock"' EXIT
trap exit HUP PIPE TERM
beat
show_run
section end
lines=0
while read -r _ && [ -e "$lock/$$" ]; do
    lines=$((lines + 1))
    [ "$((lines % 4))" != 0 ] || beat
done
