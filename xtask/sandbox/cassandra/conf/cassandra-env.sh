# shellcheck shell=sh
# Stands in for the distribution's file, and refuses what that one refuses.
has() { case "$JVM_OPTS" in *"$1"*) ;; *) return 1 ;; esac; }
refuse() { echo "$1" >&2; exit 1; }

if ! has -Xmx && ! has -Xms; then
  # A quarter of the machine, whatever the container's limit.
  : "${MAX_HEAP_SIZE:=$(awk '/MemTotal/ {printf "%dM", $2 / 4096}' /proc/meminfo)}"
  JVM_OPTS="$JVM_OPTS -Xms$MAX_HEAP_SIZE -Xmx$MAX_HEAP_SIZE"
fi
{ has -Xmx && has -Xms; } || refuse "-Xms and -Xmx go together."
! { has -Xmn && has +UseG1GC; } || refuse "-Xmn does not go with G1."

if [ "${LOCAL_JMX:-yes}" = yes ]; then
  JVM_OPTS="$JVM_OPTS -Dcassandra.jmx.local.port=7199 -Dcom.sun.management.jmxremote.authenticate=false"
else
  JVM_OPTS="$JVM_OPTS -Dcassandra.jmx.remote.port=7199 -Dcom.sun.management.jmxremote.rmi.port=7199"
  JVM_OPTS="$JVM_OPTS -Dcom.sun.management.jmxremote.authenticate=true"
fi
JVM_OPTS="$JVM_OPTS -javaagent:$(echo "$CASSANDRA_HOME"/lib/jamm-*.jar) $JVM_EXTRA_OPTS"
