# Take an archive on standard input, unpack it aside, and rename it to $layer only if it has the hash $sha256.
# With $keep, the archive is left in pieces too, as $keep.0 and so on, for other hosts to take. $program is launcher/_standalone/unpack.py.
# With $is_damaged, the layer that is there gets the files that it has lost.
unpacked=$incoming/$$

# What a cut deploy left is renamed first, since its script may not have ended yet.
mkdir -p "$unpacked/left" "${layer%/*}"
trap 'rm -rf "$unpacked"; rmdir "$incoming" 2>/dev/null || true' EXIT
for left in "$incoming"/*; do [ "$left" = "$unpacked" ] || mv "$left" "$unpacked/left" || true; done
rm -rf "$unpacked/left"
mkdir "$unpacked/tree"
cd "$unpacked"

set -- -I -c "$program" "$sha256" "$piece_bytes" --keep="$keep" --pieces="${pieces:-}" --exit-mismatch="${exit_mismatch:-1}"
if [ "$layer" = "$tools" ]; then
    # A bare host has nothing to hash with but what this archive brings.
    cat >archive
    tar -xf archive -C tree
    tree/bin/python3 "$@" <archive
else
    "$tools/bin/python3" "$@" --zstd="$tools/bin/zstd" --into=tree
fi
if [ -d "$layer" ] && [ -n "${is_damaged:-}" ]; then
    python=$tools
    [ "$layer" != "$tools" ] || python=$unpacked/tree
    "$python/bin/python3" -I -c "$program" mend "$layer" "$unpacked/tree"
fi
put_in_place "$unpacked/tree" "$layer"
