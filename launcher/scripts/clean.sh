# Remove the run's folder, unless it $keeps_run, and with $runtimes each layer that no other run plans on or claims.
# A run that $stays counts as such another.
# Prints each one's kibibytes and name. With $pretend, that is all it does.
cd "$home" 2>/dev/null || exit 0
own=runs/${run##*/}
trash=incoming/$host/${run##*/}

# A deploy claims its layers, and then waits while this mark is there (claim_layers.sh). So either it sees
# that a layer has gone, or this script sees its claim.
mark=layers/.removing-$host-$$
unmark() { rmdir "$mark" 2>/dev/null || true; }
trap unmark EXIT

# $2 names a layer. Renamed first, so that a cut leaves nothing half there. A host that shares this home may be quicker.
remove() {
    [ -d "$1" ] || return 0
    size=$(du -sk "$1" 2>/dev/null | cut -f1)
    if [ -z "$pretend" ]; then
        if [ -n "${2:-}" ]; then
            mkdir "$mark" 2>/dev/null || true
            if is_used "$2"; then unmark; return 0; fi
        fi
        mkdir -p "$trash" 2>/dev/null || rm -rf "$1" # a full disk has no room even for that
        mv "$1" "$trash/removed-$$-${1##*/}" 2>/dev/null || [ -e "$1" ] || { unmark; return 0; }
        [ ! -e "$1" ] || mv "$1" "$trash/removed-$$-${1##*/}"
        unmark
        empty_trash
    fi
    echo "${size:-0} $1"
}

# On NFS a file that is still open, as the run's lock is, keeps its folder until a later call.
empty_trash() {
    if [ -n "$pretend" ] || rm -rf "$trash" 2>/dev/null; then return 0; fi
    chmod -R u+rwX "$trash" 2>/dev/null || true
    if LC_ALL=C rm -rf "$trash" 2>&1 | grep -v -e '/\.nfs' -e 'Directory not empty' >&2; then return 1; fi
}

is_used() {
    for use in runs/*/hosts/*/*/plan.json runs/*/hosts/*/uses/"$1"; do
        case $use in "$own"/*) [ -n "${stays:-}" ] || continue ;; esac
        if [ -d "$use" ] || grep -qsF "\"$1\"" "$use"; then return 0; fi
    done
    return 1
}

empty_trash
[ -n "${keeps_run:-}${stays:-}" ] || remove "$own"
[ -n "$runtimes" ] || exit 0
# A layer's name ends in 16 digits of its hash. tfherd_home may hold the user's own folders too.
for layer in layers/*-????????????????; do
    case ${layer##*-} in *[!0-9a-f]*) continue ;; esac
    is_used "${layer#layers/}" || remove "$layer" "${layer#layers/}"
done
