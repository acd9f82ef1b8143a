# The first few files that the tasks wrote into their working folder, or into that of an earlier run.

# The list of the code's files is written once they have all been copied.
is_code() {
    [ ! "$1" -nt .tfherd-code.json ] || return 1
    for version in "$run"/code/*; do
        if [ -e "$version/$1" ]; then return 0; fi
    done
    grep -qsF "\"$1\"" .tfherd-code.json
}

for work in "$run/work" "$run"/earlier/*/work; do
    cd "$work" 2>/dev/null || continue
    place=../${work#"$run"/}/
    find . -type f ! -name '*.pyc' ! -name .tfherd-code.json | while IFS= read -r file; do
        is_code "${file#./}" || printf '%s\n' "${place#../work/}${file#./}"
    done
done | sed 4q
