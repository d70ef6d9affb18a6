# shellcheck shell=sh
# Removes the cgroups whose paths are $0 and an extension, once its input has ended.

read -r _
# A cgroup cannot go until its last process has.
for _ in 1 2 3 4 5 6 7 8 9 10; do
  set -- "$0".*
  if [ ! -e "$1" ] || /bin/rmdir "$@"; then
    exit
  fi
  /bin/sleep 0.5
done
