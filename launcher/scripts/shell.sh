# Become a shell in the folder and environment of the task $task: one that runs $asked, or else reads its input.
export TFHERD_SHELL_SCRIPT="$run/hosts/$host/frozen/$task.sh" TFHERD_SHELL_WORK="$run/work"
export TFHERD_SHELL_ASKED="$asked" # not an argument, which any user can read
export TFHERD_SHELL_PROMPT="$name $task\$ "
TFHERD_SHELL=$(command -v bash || echo /bin/sh)
export TFHERD_SHELL

# The launch script of every release sets all up, makes $TMPDIR, and then starts the task.
# The variables that are unset are those by which a task's programs speak for it to the keeper.
exec "$TFHERD_SHELL" -c '
tfherd_text=$(cat "$TFHERD_SHELL_SCRIPT") || exit
tfherd_asked=$TFHERD_SHELL_ASKED tfherd_prompt=$TFHERD_SHELL_PROMPT tfherd_work=$TFHERD_SHELL_WORK
tfherd_shell=$TFHERD_SHELL
unset TFHERD_SHELL TFHERD_SHELL_SCRIPT TFHERD_SHELL_WORK TFHERD_SHELL_ASKED TFHERD_SHELL_PROMPT
eval "$TFHERD_LOGIN" 2>/dev/null # bash warns of a locale that the host lacks
TFHERD_LOGIN=
tfherd_start="

mkdir -p \"\$TMPDIR\"
"
case $tfherd_text in *"$tfherd_start"*) ;; *) echo "The launch script of this task has been changed." >&2; exit 1 ;; esac
eval "${tfherd_text%"$tfherd_start"*}" </dev/null >/dev/null
cd "$tfherd_work"
set +e
mkdir -p "$TMPDIR"
unset TFHERD_TASK TFHERD_STATUS TFHERD_PROGRESS TFHERD_PACE TFHERD_WARNINGS TFHERD_CLUSTER

if [ -n "$tfherd_asked" ]; then
    eval "$tfherd_asked"
    exit
fi
# No start-up file is read again, since it may put another Python first.
unset ENV PROMPT_COMMAND
export PS1="$tfherd_prompt" HISTFILE="$TMPDIR/shell-history"
exec "$tfherd_shell" ${BASH_VERSION:+--norc}
' tfherd-shell
