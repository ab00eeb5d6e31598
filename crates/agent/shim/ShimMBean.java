package dev.ballast;

import java.util.List;
import java.util.Map;

/** What the agent needs from inside Cassandra, and JMX does not offer. */
public interface ShimMBean {
    /** Waits at most this long for Cassandra to finish starting, and says whether it has. */
    boolean awaitStarted(long millis) throws InterruptedException;

    /** Runs CQL with no login. Values are bound as text; rows come from {@code SELECT JSON}. */
    List<String> cql(String statement, String consistency, List<String> values) throws Exception;

    /** Makes gossip read the seeds in cassandra.yaml again, which 3.11 has no public way to do. */
    void reloadSeeds() throws Exception;

    /** Runs a repair to its end, and throws if any part failed. 3.11 tells that only by notifications. */
    void repair(String keyspace, Map<String, String> options, long timeoutSeconds) throws Exception;

    /** Differs whenever {@link #metricNames} does. */
    int metricsVersion() throws Exception;

    List<String> metricNames() throws Exception;

    /** A line for each name: the kind of metric, and its numbers. */
    String metrics(List<String> names) throws Exception;

    /** Throws if the key store cannot be read. Cassandra only logs that when it reloads one. */
    void openStore(String path, String type, String password) throws Exception;
}
