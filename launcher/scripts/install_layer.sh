# Take an archive on standard input, check it against $sha256, unpack it, and only then rename it to $layer.
mkdir -p "$incoming"
cd "$incoming"
trap 'rm -rf "$incoming"' EXIT
rm -rf unpacked
mkdir -p unpacked "${layer%/*}"
cat >archive

verify() {
    "$1/bin/python3" -I -c '
import hashlib, sys
if hashlib.file_digest(open("archive", "rb"), "sha256").hexdigest() != sys.argv[1]:
    sys.exit("checksum mismatch")' "$sha256"
}

if [ "$layer" = "$tools" ]; then
    # A bare host has nothing to hash with but what this archive brings.
    tar -xf archive -C unpacked
    verify unpacked
else
    verify "$tools"
    "$tools/bin/zstd" -dcq archive | tar -xf - -C unpacked
fi
put_in_place "$incoming/unpacked" "$layer"
