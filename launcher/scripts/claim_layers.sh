# Tell `clean --runtimes` that this run needs the $layers: with $only, no others. clean.sh has the other half.
uses=$run/hosts/$host/uses
for layer in $layers; do
    [ -d "$uses/$layer" ] || mkdir -p "$uses/$layer"
done
for use in "$uses"/*; do
    case " $layers " in *" ${use##*/} "*) continue ;; esac
    [ -z "$only" ] || rmdir "$use" 2>/dev/null || true
done
for mark in "$home"/layers/.removing-*; do
    waited=0
    while [ -d "$mark" ]; do
        waited=$((waited + 1))
        [ "$waited" -le 10 ] || rmdir "$mark" || true # its clean was killed
        [ "$waited" -le 11 ] || break
        sleep 1
    done
done
