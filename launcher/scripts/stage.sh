# Take the rendered files as a tar on standard input. A run that is under way reads its frozen copy, not these.
own=$run/hosts/$host
rm -rf "$own/staging"
mkdir -p "$own/staging"
tar -xmf - -C "$own/staging"
rm -rf "$own/staged"
mv "$own/staging" "$own/staged"
