# shellcheck shell=sh
# Runs in a compartment's namespaces, with its view as $0. Its input ends, or it gets SIGTERM, when the compartment must end.

kill_the_others() {
  for process in /proc/[0-9]*; do
    # shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef.
    if [ "$process" != "/proc/$$" ] && [ "$process/ns/net" -ef "/proc/$$/ns/net" ]; then
      kill -KILL "${process#/proc/}"
    fi
  done
}

end() {
  # The signal comes again as each of creel's threads ends.
  trap '' TERM
  # With -c, umount does not look at the folder, which nobody serves any more. It may fail because the mount is busy, but it
  # has aborted the requests by then.
  /bin/umount -c -f "$0"
  # A child of creel holds the input open until it has joined the namespaces and become bubblewrap.
  read -r _
  # Bubblewrap can start its one child during the first pass. All other processes die with that child.
  kill_the_others
  kill_the_others
  exit
}

trap end TERM
echo
read -r _
end
