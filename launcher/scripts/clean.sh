# Remove the run's folder and, with $runtimes, each layer that no other run's plan names.
# Prints each one's kibibytes and name. With $pretend, that is all it does.
cd "$home" 2>/dev/null || exit 0
own=runs/${run##*/}
trash=incoming/$host/${run##*/}

# Renamed first, so that a cut leaves nothing half there. A host that shares this home may be quicker.
remove() {
    [ -d "$1" ] || return 0
    size=$(du -sk "$1" 2>/dev/null | cut -f1)
    if [ -z "$pretend" ]; then
        mkdir -p "$trash" 2>/dev/null || rm -rf "$1" # a full disk has no room even for that
        mv "$1" "$trash/removed" 2>/dev/null || [ -e "$1" ] || return 0
        [ ! -e "$1" ] || mv "$1" "$trash/removed"
        empty_trash
    fi
    echo "${size:-0} $1"
}

empty_trash() {
    [ -n "$pretend" ] || rm -rf "$trash" 2>/dev/null || { chmod -R u+rwX "$trash" && rm -rf "$trash"; }
}

is_used() {
    for plan in runs/*/hosts/*/*/plan.json; do
        case $plan in "$own"/*) continue ;; esac
        if grep -qsF "\"$1\"" "$plan"; then return 0; fi
    done
    return 1
}

empty_trash
remove "$own"
[ -n "$runtimes" ] || exit 0
# A layer's name ends in 16 digits of its hash. tfherd_home may hold the user's own folders too.
for layer in layers/*-????????????????; do
    case ${layer##*-} in *[!0-9a-f]*) continue ;; esac
    is_used "${layer#layers/}" || remove "$layer"
done
