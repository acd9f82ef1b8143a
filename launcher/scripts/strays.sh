# The first few files that the tasks wrote into their working folder.
cd "$run/work" 2>/dev/null || exit 0
find . -type f ! -name '*.pyc' ! -name .tfherd-code.json | while IFS= read -r file; do
    set -- "$run"/code/*/"$file"
    [ -e "$1" ] || printf '%s\n' "${file#./}"
done | sed 4q
