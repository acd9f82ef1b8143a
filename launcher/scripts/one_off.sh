# Start the launch script on standard input, in the folder $one_off, among a copy of $code if there is any.
# It is ended, and its folder removed, when the laptop has not touched `heard` for $patience seconds.
mkdir -p "$one_off/work" "$one_off/out"
[ -z "$code" ] || { cp -R "$code/." "$one_off/work" && chmod -R u+w "$one_off/work"; }
cd "$one_off"
cat >launch.sh
(
    trap '' HUP
    sh launch.sh >log 2>&1 &
    task=$! silent=0
    while kill -0 "$task"; do
        sleep 1
        if rm heard; then silent=0; else silent=$((silent + 1)); fi
        if [ "$silent" -ge "$patience" ]; then
            kill "$task"
            exec rm -rf "$one_off"
        fi
    done
    wait "$task" && echo 0 >exit_code || echo $? >exit_code
) </dev/null >/dev/null 2>&1 &
