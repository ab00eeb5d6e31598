package dev.ballast;

import com.sun.management.UnixOperatingSystemMXBean;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryUsage;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Reads Cassandra's registry directly, which costs a small part of what reading its MBeans does. */
final class Metrics {
    private static final double[] QUANTILES = {0.5, 0.75, 0.95, 0.98, 0.99, 0.999};

    private final Map<String, ?> registry;
    private final Method value = method("Gauge", "getValue");
    private final Method count = method("Counting", "getCount");
    private final Method snapshot = method("Sampling", "getSnapshot");
    private final Method buckets = method("Snapshot", "getValues");
    private final Method quantile = method("Snapshot", "getValue", double.class);
    private final Class<?> timer = dropwizard("Timer");
    private final Class<?> meter = dropwizard("Meter");

    @SuppressWarnings("unchecked")
    Metrics() throws Exception {
        Object all = Class.forName("org.apache.cassandra.metrics.CassandraMetricsRegistry").getField("Metrics")
                .get(null);
        registry = (Map<String, ?>) method("MetricSet", "getMetrics").invoke(all);
    }

    int version() {
        return registry.keySet().hashCode();
    }

    List<String> names() {
        List<String> names = new ArrayList<>(registry.keySet());
        names.addAll(platform().keySet());
        return names;
    }

    String read(List<String> names) {
        Map<String, Number> platform = platform();
        StringBuilder lines = new StringBuilder();
        for (String name : names) {
            try {
                lines.append(platform.containsKey(name) ? "gauge " + platform.get(name) : line(registry.get(name)));
            } catch (ReflectiveOperationException failed) {
                // Some gauges throw while their table is made or dropped.
                lines.append("none");
            }
            lines.append('\n');
        }
        return lines.toString();
    }

    private String line(Object metric) throws ReflectiveOperationException {
        if (timer.isInstance(metric)) {
            return "timer" + filled((long[]) buckets.invoke(snapshot.invoke(metric)));
        }
        if (snapshot.getDeclaringClass().isInstance(metric)) {
            StringBuilder line = new StringBuilder("summary ").append(count.invoke(metric));
            Object sample = snapshot.invoke(metric);
            for (double share : QUANTILES) {
                line.append(' ').append(quantile.invoke(sample, share));
            }
            return line.toString();
        }
        if (count.getDeclaringClass().isInstance(metric)) {
            return (meter.isInstance(metric) ? "meter " : "gauge ") + count.invoke(metric);
        }
        Object reading = value.getDeclaringClass().isInstance(metric) ? value.invoke(metric) : null;
        if (reading instanceof Boolean) {
            return (Boolean) reading ? "gauge 1" : "gauge 0";
        }
        if (reading instanceof long[]) {
            return "buckets" + filled((long[]) reading);
        }
        return reading instanceof Number ? "gauge " + reading : "none";
    }

    /** The index and the count of each bucket that is not empty. */
    private static String filled(long[] counts) {
        StringBuilder pairs = new StringBuilder();
        for (int index = 0; index < counts.length; index++) {
            if (counts[index] != 0) {
                pairs.append(' ').append(index).append(' ').append(counts[index]);
            }
        }
        return pairs.toString();
    }

    /** The JVM's own. A name may be followed by a label and its value. */
    private static Map<String, Number> platform() {
        Map<String, Number> all = new HashMap<>();
        memory(all, "heap", "heap", ManagementFactory.getMemoryMXBean().getHeapMemoryUsage());
        memory(all, "nonheap", "non_heap", ManagementFactory.getMemoryMXBean().getNonHeapMemoryUsage());
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            String name = collector.getName();
            all.put("jvm_gc_collection_seconds_count|gc|" + name, collector.getCollectionCount());
            all.put("jvm_gc_collection_seconds_sum|gc|" + name, collector.getCollectionTime() / 1e3);
            all.put("jvm_gc_" + name + "_count", collector.getCollectionCount());
            all.put("jvm_gc_" + name + "_time", collector.getCollectionTime());
        }
        all.put("jvm_threads_current", ManagementFactory.getThreadMXBean().getThreadCount());
        all.put("process_start_time_seconds", ManagementFactory.getRuntimeMXBean().getStartTime() / 1e3);
        UnixOperatingSystemMXBean process = (UnixOperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        all.put("process_cpu_seconds_total", process.getProcessCpuTime() / 1e9);
        all.put("process_open_fds", process.getOpenFileDescriptorCount());
        all.put("process_max_fds", process.getMaxFileDescriptorCount());
        return all;
    }

    private static void memory(Map<String, Number> all, String area, String word, MemoryUsage usage) {
        String[] measures = {"used", "committed", "max"};
        long[] bytes = {usage.getUsed(), usage.getCommitted(), usage.getMax()};
        for (int index = 0; index < bytes.length; index++) {
            all.put("jvm_memory_bytes_" + measures[index] + "|area|" + area, bytes[index]);
            all.put("jvm_memory_" + word + "_" + measures[index], bytes[index]);
        }
    }

    private static Method method(String type, String name, Class<?>... parameters) throws Exception {
        return dropwizard(type).getMethod(name, parameters);
    }

    private static Class<?> dropwizard(String type) throws ClassNotFoundException {
        return Class.forName("com.codahale.metrics." + type);
    }
}
