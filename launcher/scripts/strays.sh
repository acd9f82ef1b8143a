# The first few files that the tasks wrote into their working folder.
cd "$run/work" 2>/dev/null || exit 0

# The list of the code's files is written once they have all been copied.
is_code() {
    [ ! "$1" -nt .tfherd-code.json ] || return 1
    for version in "$run"/code/*; do
        if [ -e "$version/$1" ]; then return 0; fi
    done
    return 1
}

find . -type f ! -name '*.pyc' ! -name .tfherd-code.json | while IFS= read -r file; do
    is_code "$file" || printf '%s\n' "${file#./}"
done | sed 4q
