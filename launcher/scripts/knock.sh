# launcher/_standalone/port_check.py's knock for a host that has no Python yet: try each address:port in $doors, if bash is there.
if command -v bash >/dev/null && command -v timeout >/dev/null; then
    for door in $doors; do
        (
            # shellcheck disable=SC2016
            if said=$(LC_ALL=C timeout 4 bash -c 'echo "$1" >"/dev/tcp/$2/$3"' bash "$token" "${door%:*}" "${door#*:}" 2>&1)
            then said=open
            else said=$(echo "${said:-timed out}" | sed 's/.*: //;q')
            fi
            echo "${door%:*} ${door#*:} $said"
        ) &
    done
    wait
fi
