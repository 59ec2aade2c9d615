#!/bin/sh
# Ends a process and all that it started, once standard input closes. Salver holds the other end, which the kernel
# closes however Salver dies. The first line of input is the process's group; standard output is its log's pipe;
# standard error may be a lock, to be held until all have ended.

trap '' HUP INT TERM PIPE
exec 3>&1 4>&2 >/dev/null 2>&1
read -r group
read -r _

# On Linux, an orphan that has left the group is still known by the log that it writes to.
writers() {
  for fd in /proc/[0-9]*/fd/[12]; do
    # shellcheck disable=SC3013 # Every sh has -ef.
    if [ "$fd" -ef /proc/$$/fd/3 ]; then
      pid=${fd#/proc/}
      printf '%s ' "${pid%%/*}"
    fi
  done
}

# Prints the living processes among the group, the writers and $1, and their descendants in any group or session.
family() {
  if ! table=$(ps -A -o pid= -o ppid= -o pgid= -o stat=); then
    writers
    kill -0 "-$group" && echo "-$group"
    return
  fi
  echo "$table" | awk -v group="$group" -v known=" $1 $(writers) " '
    $4 !~ /^Z/ { parent[$1] = $2; if ($3 == group || index(known, " " $1 " ")) found[$1] = 1 }
    END {
      do {
        grew = 0
        for (pid in parent) if (!(pid in found) && parent[pid] in found) found[pid] = grew = 1
      } while (grew)
      for (pid in found) printf "%s ", pid
    }'
}

# signal NAME TRIES: sends it to the family, and leaves as soon as all have ended.
signal() {
  left=$(family "$left")
  for pid in $left; do kill "-$1" "$pid"; done
  tries=$2
  while [ -n "$left" ] && [ "$tries" -gt 0 ]; do
    sleep 0.1
    left=$(family "$left")
    tries=$((tries - 1))
  done
  [ -n "$left" ] || exit 0
}

left=''
signal TERM 25
# More than once, for a process that forks while it is being killed.
for _ in 1 2 3; do signal KILL 3; done
