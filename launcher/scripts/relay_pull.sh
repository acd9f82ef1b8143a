# Copy $name from another host to $target. That host's server may need a moment to come up.
mkdir -p "${target%/*}"
tries=0
until RSYNC_PASSWORD=$secret "$rsync" --recursive --perms --chmod=u=rwX,go= --whole-file --inplace --no-motd \
    --contimeout=5 --timeout=60 "rsync://tfherd@$endpoint/relay/$name" "$target"; do
    [ $? = 10 ] && [ "$tries" -lt 2 ] || exit 1
    tries=$((tries + 1))
    sleep 1
done
