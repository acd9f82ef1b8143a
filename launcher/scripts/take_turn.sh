# Be the only deploy of this run, for as long as the laptop sends lines. The answer comes before "== end".
turn=$home/incoming/${run##*/}.deploying
mkdir -p "${turn%/*}"
beat() {
    echo "$(date +%s) $who" >"$turn/$$.new" && mv "$turn/$$.new" "$turn/holder"
}

# A holder that was killed lets go within a moment, and one that lost its network falls silent.
waited=0 first_beat=
until mkdir "$turn" 2>/dev/null; do
    { read -r last_beat holder <"$turn/holder"; } 2>/dev/null || last_beat=${first_beat:-0}
    first_beat=${first_beat:-$last_beat}
    if [ "$last_beat" -gt "$((first_beat + 1))" ] && [ "$first_beat" != 0 ]; then
        section holder
        echo "$holder"
        section end
        exit
    fi
    [ "$first_beat" != 0 ] || first_beat=
    waited=$((waited + 1))
    [ "$waited" -lt 10 ] || rm -rf "$turn"
    [ "$waited" -lt 12 ] || exit
    sleep 1
done
: >"$turn/$$"
trap '[ ! -e "$turn/$$" ] || rm -rf "$turn"' EXIT
trap exit HUP PIPE TERM
beat
show_run
section end
lines=0
while read -r _ && [ -e "$turn/$$" ]; do
    lines=$((lines + 1))
    [ "$((lines % 4))" != 0 ] || beat
done
