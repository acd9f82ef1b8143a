# Take an archive on standard input, unpack it aside, and rename it to $layer only if it has the hash $sha256.
# With $keep, the archive is left in pieces too, as $keep.0 and so on, for other hosts to take.
unpacked=$incoming/$$

# What a cut deploy left is renamed first, since its script may not have ended yet.
mkdir -p "$unpacked/left" "${layer%/*}"
trap 'rm -rf "$unpacked"; rmdir "$incoming" 2>/dev/null || true' EXIT
for left in "$incoming"/*; do [ "$left" = "$unpacked" ] || mv "$left" "$unpacked/left" || true; done
rm -rf "$unpacked/left"
mkdir "$unpacked/tree"
cd "$unpacked"

# Passes all its input on, even if the reader has given up, and notes the hash.
hashing() {
    "$1/bin/python3" -I -c '
import contextlib, hashlib, os, sys
digest, keep, number = hashlib.sha256(), sys.argv[1], 0
while piece := sys.stdin.buffer.read(int(sys.argv[2]) if keep else 1 << 20):
    digest.update(piece)
    if keep:
        with open("piece", "wb") as file:
            file.write(piece)
        os.rename("piece", f"{keep}.{number}")
        number += 1
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
with open("sha256", "w") as file:
    print(digest.hexdigest(), file=file)
os._exit(0)' "$keep" "$piece_bytes"
}

unpacked_well=true
if [ "$layer" = "$tools" ]; then
    # A bare host has nothing to hash with but what this archive brings.
    cat >archive
    tar -xf archive -C tree
    hashing tree <archive >/dev/null
else
    hashing "$tools" | "$tools/bin/zstd" -dcq | tar -xf - -C tree || unpacked_well=false
fi
read -r found <sha256
[ "$found" = "$sha256" ] || { echo "checksum mismatch" >&2; exit 1; }
$unpacked_well
put_in_place "$unpacked/tree" "$layer"
