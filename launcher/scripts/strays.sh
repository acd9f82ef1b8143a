# The first few files that the tasks wrote where nothing is collected, in this run or an earlier one.

# The list of the code's files is written once they have all been copied.
is_code() {
    [ ! "$1" -nt .tfherd-code.json ] || return 1
    for version in "$run"/code/*; do
        if [ -e "$version/$1" ]; then return 0; fi
    done
    grep -qsF "\"$1\"" .tfherd-code.json
}

# Of a host that is not the chief's, but for what TensorFlow writes on every worker and what writes_to moved there.
others_model() {
    [ ! -f ../run.json ] && [ -d ../model ] || return 0
    find ../model -type f ! -name '*tfevents*' ! -name graph.pbtxt ! -name checkpoint ! -name '*.index' \
        ! -name '*.meta' ! -name '*.data-*-of-*' ! -path '*.tempstate*' | while IFS= read -r file; do
        if [ "$file" -nt .tfherd-code.json ] || ! grep -qsF "${file#../model}\"" .tfherd-code.json; then
            printf '%s\n' "${place%work/}${file#../}"
        fi
    done
}

for work in "$run/work" "$run"/earlier/*/work; do
    cd "$work" 2>/dev/null || continue
    place=../${work#"$run"/}/
    find . -type f ! -name '*.pyc' ! -name .tfherd-code.json | while IFS= read -r file; do
        is_code "${file#./}" || printf '%s\n' "${place#../work/}${file#./}"
    done
    others_model
done | sed 4q
