# Note what this task reads and writes in a ledger, outside tfherd's folders. Each content that it writes is unique.
ledger=$HOME/ledger/$RUN/$(cat /proc/sys/kernel/random/uuid)
mkdir -p "${ledger%/*}"
note() {
    (IFS='|' && printf '%s\n' "$*") >>"$ledger"
}
note begins "$INPUTS"
for name in w.h5 lib/a.txt; do
    [ -z "${BY_HAND:-}" ] || break # in a shell, long after the start checked these
    note read "code/$name" "$(cat "$name" 2>&1)"
    note read "data/$name" "$(cat "$DATA/$name" 2>&1)"
done
printf '%s\n' "$WRITES" | while IFS='|' read -r task place name; do
    [ "$task" = "$TASK" ] || continue
    case $place in model) path=$MODEL/$name ;; data) path=$DATA/$name ;; *) path=$place/$name ;; esac
    content=result-$(cat /proc/sys/kernel/random/uuid)
    mkdir -p "${path%/*}"
    [ ! -f "$path" ] || note replaced "$(stat -c %i "$path")" "$(cat "$path")"
    echo "$content" >"$path" && note wrote "$(stat -c %i "$path")" "$content" "$place/$name"
done
[ -z "${SCORE:-}" ] || echo "{\"step\": 1, \"score\": $SCORE}" >>"$MODEL/metrics.jsonl"
note ends
[ "$STAYS" = no ] || exec sleep 999
