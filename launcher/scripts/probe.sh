# Everything the plan and the checks need to know about this host, in one call that writes nothing.
absolute() {
    case $1 in
        /*) printf '%s\n' "$1" ;;
        "~" | "~/"*) printf '%s\n' "$HOME${1#"~"}" ;;
        *) printf '%s\n' "$HOME/$1" ;;
    esac
}
home=$(absolute "$home")
run=$home/runs/$name
patiently=
if command -v timeout >/dev/null; then patiently="timeout 60"; fi

section user_home
printf '%s\n' "$HOME"
section home
printf '%s\n' "$home"
section ssh_connection
echo "${SSH_CONNECTION:-}"

# Whether tasks could start here. Looking in on a run asks for a $brief answer, without this.
if [ -z "${brief:-}" ]; then
    section system
    uname -sm
    section glibc
    getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>/dev/null ||
        "$(sed -n 's|^[^/]*\(/.*/libc[.-][^/]*\)$|\1|p' /proc/self/maps 2>/dev/null | sed 1q)" 2>/dev/null ||
        [ -e /lib64/ld-linux-x86-64.so.2 ] || echo none
    section cpu_flags
    sed -n '/^flags/{p;q;}' /proc/cpuinfo 2>/dev/null || true

    nearest=$home
    while [ ! -e "$nearest" ]; do nearest=$(dirname "$nearest"); done
    section home_writable
    if [ -d "$nearest" ] && [ -w "$nearest" ]; then echo yes; fi
    section real_home
    (cd "$nearest" && pwd -P) 2>/dev/null || true
    section disk
    df -Pk "$nearest" 2>/dev/null || true
    show_file mounts /proc/self/mounts

    section missing
    command -v tar >/dev/null || echo tar
    if [ -z "${skips_python:-}" ]; then # trying one of pyenv's shims is slow
        # Ansible runs its modules on the first of these that exists, even one that fails.
        for candidate in python3.13 python3.12 python3.11 python3.10 python3.9 python3.8 /usr/bin/python3 python3; do
            ! command -v "$candidate" >/dev/null || break
        done
        case $("$candidate" -V 2>/dev/null </dev/null) in
            "Python 3."[89].* | "Python 3."[1-9][0-9].*) ;;
            *) echo python ;;
        esac
    fi
    [ -z "$python" ] || [ -x "$(absolute "$python")" ] || echo tfherd_python
    [ -z "$data_on_hosts" ] || [ -e "$(absolute "$data_on_hosts")" ] || echo data_on_hosts

    show_file limits /proc/self/limits
    library_path=${LD_LIBRARY_PATH:-}
    if [ -n "${trying_setup:-}" ]; then
        section setup_error
        shell=$(command -v bash || echo sh)
        said=$(eval "${TFHERD_LOGIN:-}" && printf '%s\n' "$trying_setup" | $patiently "$shell" 2>&1) || true
        case $said in
            *tfherd-setup-done:*) library_path=${said##*tfherd-setup-done:} ;;
            *) printf '%s\n' "${said:-it did not come back}" | sed 's/^/ /' ;;
        esac
    fi
    if [ -n "${wants_libraries:-}" ]; then
        section libraries
        /sbin/ldconfig -p 2>/dev/null | sed -n 's|.*x86-64.* => .*/||p'
        (IFS=: && for folder in $library_path /lib64 /usr/lib64 /lib/x86_64-linux-gnu /usr/lib; do
            ls "$folder" 2>/dev/null || true
        done)
    fi

    if [ -n "${wants_cron:-}" ]; then
        section cron
        if ! command -v crontab >/dev/null; then
            echo missing
        elif said=$($patiently crontab -l 2>&1 >/dev/null) || case $said in *"no crontab"* | *"No such file"*) ;; *) false ;; esac then
            # systemd-cron has no process, and /proc may hide those of other users.
            [ -e /lib/systemd/system/cron.target ] || [ ! -e /proc/1 ] ||
                grep -qsxE '[a-z]?crond?' /proc/[0-9]*/comm || echo stopped
        else
            echo denied
        fi
    fi
    section logind
    id -un 2>/dev/null || true
    { [ -d /run/systemd/seats ] && busctl --timeout=2 get-property org.freedesktop.login1 /org/freedesktop/login1 \
        org.freedesktop.login1.Manager KillUserProcesses 2>/dev/null; } || echo
    for folder in /etc /run /usr/local/lib /usr/lib; do
        for file in "$folder"/systemd/logind.conf "$folder"/systemd/logind.conf.d/*.conf; do
            [ ! -r "$file" ] || { printf '%s\n' "$file" && sed -n '/^[[:space:]]*Kill/p' "$file"; } || true
        done
    done

    show_file routes /proc/net/route
    section addresses
    sed -n '/|-- /h; /32 host LOCAL/{g;s/.*-- //p;}' /proc/net/fib_trie 2>/dev/null || true
    sed 's/ .*//; s/..../&:/g; s/:$//' /proc/net/if_inet6 2>/dev/null || true
    section listening
    sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/\1/p' /proc/net/tcp /proc/net/tcp6 2>/dev/null || true
fi

[ "$wants_gpus" != yes ] || show_gpus

section folders
for folder in "$home"/layers/* "$home"/runs/*/code/* "$home"/runs/*/data/* "$home"/runs/*/weights/*; do
    [ ! -d "$folder" ] || printf '%s\n' "${folder#"$home"/}"
done
section trials
for folder in "$run"-trial-[0-9]*; do
    [ ! -d "$folder" ] || printf '%s\n' "${folder##*/}"
done
section spares
for spare in "$run"/.tfherd/spares/*/spare.json; do
    [ ! -f "$spare" ] || cat "$spare" 2>/dev/null || true # a later one may have just replaced it
done
section earlier
for folder in "$run"/earlier/*; do
    [ ! -d "$folder" ] || printf '%s\n' "${folder##*/}"
done
section has_run
[ ! -d "$run" ] || echo yes
section never_collected
for record in "$run"/run.json "$run"/earlier/*/run.json; do
    if [ -f "$record" ] && [ ! -f "${record%/*}/collected" ]; then
        record=${record#"$run"/}
        dirname "$record"
    fi
done

section other_claims
for live in "$home"/runs/*/hosts/*/live "$home"/runs/*/errands/*/live; do
    case $live in "$run"/hosts/*) continue ;; esac
    alive "$live" || continue
    case $claims in trial*) ;; *) echo "$claims" ;; esac # a trial's are its sweep's too
done

show_run
section paces
for pace in "$run/hosts/$host"/frozen/*.pace; do
    [ ! -f "$pace" ] || echo "$(basename "$pace" .pace) $(cat "$pace")"
done
show_file id "$run/id"
show_file history.json "$run/.tfherd/history.json"
show_file origin.json "$run/.tfherd/origin.json"
section has_results
for place in id model work logs earlier; do
    [ ! -e "$run/$place" ] || echo yes
done
show_file inputs.json "$run/inputs.json"
# A script may have files of these names, of any size.
section trainer.json
dd if="$run/model/trainer.json" bs=65536 count=64 2>/dev/null || true
section checkpoint
dd if="$run/model/checkpoint" bs=8192 count=1 2>/dev/null | sed 1q
show_file staged "$run/hosts/$host/staged/digest"
section results
results() {
    set --
    for top in * .[!.]*; do
        case $top in .tfherd | hosts | tmp | collected | parcels) continue ;; esac
        [ "$top" != data ] || [ ! -d work-data ] || continue # tasks that have a copy never see it
        [ ! -e "$top" ] || set -- "$@" "./$top"
    done
    [ $# != 0 ] && ls -AlRc --full-time "$@"
}
if [ -n "${stamps_results:-}" ] && listing=$(cd "$run" 2>/dev/null && results 2>/dev/null); then
    printf '%s' "$listing" | sha256sum 2>/dev/null || true
fi
