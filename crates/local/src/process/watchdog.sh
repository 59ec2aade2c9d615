#!/bin/sh
# Ends processes and all that they started, once standard input closes. Salver holds the other end, which the kernel
# closes however Salver dies. A line "+ MARK" names a family of processes, and "- MARK" takes that back. A mark is a
# process group's ID, or the pipe of a log as /proc spells it. Standard error may be a lock, held until all have ended.

trap '' HUP INT TERM PIPE
exec 4>&2 >/dev/null 2>&1
marks=$(awk '$1 == "+" { marks[$2] } $1 == "-" { delete marks[$2] } END { for (mark in marks) printf "%s ", mark }')
[ -n "$marks" ] || exit 0

# Prints each process's ID, parent, group and state. A slim Linux has no ps.
processes() {
  ps -A -o pid= -o ppid= -o pgid= -o stat= ||
    cat /proc/[0-9]*/stat | sed 's/ (.*) / /' | awk '{ print $1, $3, $4, $2 }'
}

# Prints the living processes that have a mark or are among $1, and their descendants in any group or session. On
# Linux, an orphan that has left its group is still known by the log that it writes to.
family() {
  { processes; ls -ln /proc/[0-9]*/fd/[12]; } | awk -v marks="$marks" -v known="$1" '
    BEGIN {
      for (i = split(marks, list); i; i--) marked[list[i]]
      for (i = split(known, list); i; i--) seen[list[i]]
    }
    NF == 4 && $4 !~ /^Z/ { parent[$1] = $2; if ($3 in marked || $1 in seen) found[$1] }
    NF > 4 && $NF ~ /^pipe:/ && $NF in marked { split($(NF - 2), path, "/"); found[path[3]] }
    END {
      do {
        grew = 0
        for (pid in parent) if (!(pid in found) && parent[pid] in found) found[pid] = grew = 1
      } while (grew)
      for (pid in found) printf "%s ", pid
    }'
}

# signal NAME TRIES: sends it to the families, and leaves as soon as all have ended.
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

unset QUOTING_STYLE
left=''
signal TERM 25
# More than once, for a process that forks while it is being killed.
for _ in 1 2 3; do signal KILL 3; done
