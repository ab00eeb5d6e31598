# shellcheck shell=bash
: "${CASSANDRA_HOME:=/opt/cassandra}" "${CASSANDRA_CONF:=$CASSANDRA_HOME/conf}" "${CASSANDRA_LOG_DIR:=$CASSANDRA_HOME/logs}"
CLASSPATH=$CASSANDRA_CONF$(printf ':%s' "$CASSANDRA_HOME"/lib/*.jar):$EXTRA_CLASSPATH
JAVA_VERSION=$(java -version 2>&1 | sed -nE 's/.* version "(1\.)?([0-9]+).*/\2/p')
export CLASSPATH JAVA_VERSION
