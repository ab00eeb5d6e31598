package dev.ballast;

import java.io.InputStream;
import java.lang.instrument.Instrumentation;
import java.lang.management.ManagementFactory;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.KeyStore;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.management.MBeanServerFactory;
import javax.management.Notification;
import javax.management.NotificationBroadcaster;
import javax.management.NotificationListener;
import javax.management.ObjectName;

/** A Java agent. It reaches Cassandra by reflection, so that one jar serves every version. */
public final class Shim implements ShimMBean {
    private final CountDownLatch started = new CountDownLatch(1);

    public static void premain(String jolokiaJar, Instrumentation instrumentation) {
        // The launcher first starts a throwaway JVM with the same options.
        if (System.getProperty("cassandra-foreground") == null) {
            return;
        }
        Thread main = Thread.currentThread();
        new Thread(() -> new Shim().serve(main, jolokiaJar, instrumentation), "ballast-shim").start();
    }

    private void serve(Thread main, String jolokiaJar, Instrumentation instrumentation) {
        try {
            // Jolokia sees every MBean server. JMX clients see only the platform's, so they get no CQL.
            MBeanServerFactory.createMBeanServer().registerMBean(this, new ObjectName("dev.ballast:type=Shim"));
            startJolokia(jolokiaJar, instrumentation);
            main.join();
            if (isRegistered("org.apache.cassandra.db:type=StorageService")) {
                started.countDown();
                // With the client ports closed, this may be the only thread that keeps Jolokia and the JVM up.
                Thread.currentThread().join();
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    /** Its options hold a password, so they come from the environment and not from the command line. */
    private static void startJolokia(String jar, Instrumentation instrumentation) throws Exception {
        URL[] path = {Paths.get(jar).toUri().toURL()};
        // Apart from Cassandra's class path, which may hold a user's own Jolokia.
        ClassLoader loader = new URLClassLoader(path, ClassLoader.getSystemClassLoader().getParent());
        Thread.currentThread().setContextClassLoader(loader);
        loader.loadClass("org.jolokia.jvmagent.JvmAgent")
                .getMethod("agentmain", String.class, Instrumentation.class)
                .invoke(null, System.getenv("BALLAST_JOLOKIA_OPTIONS"), instrumentation);
    }

    @Override
    public boolean awaitStarted(long millis) throws InterruptedException {
        return started.await(millis, TimeUnit.MILLISECONDS);
    }

    @Override
    public List<String> cql(String statement, String consistency, List<String> values) throws Exception {
        List<ByteBuffer> bound = new ArrayList<>();
        for (String value : values) {
            bound.add(ByteBuffer.wrap(value.getBytes(StandardCharsets.UTF_8)));
        }
        Class<?> levels = cassandra("db.ConsistencyLevel");
        Method process = cassandra("cql3.QueryProcessor").getMethod("process", String.class, levels, List.class);
        Object result = call(process, null, statement, levels.getField(consistency).get(null), bound);

        List<String> rows = new ArrayList<>();
        if (result != null) {
            Method text = cassandra("cql3.UntypedResultSet$Row").getMethod("getString", String.class);
            for (Object row : (Iterable<?>) result) {
                rows.add((String) call(text, row, "[json]"));
            }
        }
        return rows;
    }

    @Override
    public void reloadSeeds() throws Exception {
        // Before that, gossip has not read its seeds, and loading its class would upset the start.
        if (!isRegistered("org.apache.cassandra.net:type=Gossiper")) {
            return;
        }
        Class<?> gossiper = cassandra("gms.Gossiper");
        Method reload;
        try {
            reload = gossiper.getMethod("reloadSeeds");
        } catch (NoSuchMethodException before4) {
            reload = gossiper.getDeclaredMethod("buildSeedsList");
            reload.setAccessible(true);
        }
        call(reload, gossiper.getField("instance").get(null));
    }

    @Override
    public void repair(String keyspace, Map<String, String> options, long timeoutSeconds) throws Exception {
        Class<?> service = cassandra("service.StorageService");
        NotificationBroadcaster storage = (NotificationBroadcaster) service.getField("instance").get(null);
        BlockingQueue<Notification> events = new LinkedBlockingQueue<>();
        NotificationListener listener = (event, unused) -> events.add(event);
        storage.addNotificationListener(listener, null, null);
        try {
            Object run = call(service.getMethod("repairAsync", String.class, Map.class), storage, keyspace, options);
            // Run 0 had nothing to repair.
            if (!run.equals(0) && !awaitRepair(events, "repair:" + run, timeoutSeconds)) {
                call(service.getMethod("forceTerminateAllRepairSessions"), storage);
                throw new Exception("the segment took longer than " + timeoutSeconds + " s");
            }
        } finally {
            storage.removeNotificationListener(listener);
        }
    }

    /** False if the time ran out. A run that has failed completes too, so its errors are kept until then. */
    private static boolean awaitRepair(BlockingQueue<Notification> events, String run, long seconds) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(seconds);
        Object[] types = cassandra("utils.progress.ProgressEventType").getEnumConstants();
        String failure = null;
        Notification event;
        while ((event = events.poll(deadline - System.nanoTime(), TimeUnit.NANOSECONDS)) != null) {
            if (!run.equals(event.getSource())) {
                continue;
            }
            String type = types[(Integer) ((Map<?, ?>) event.getUserData()).get("type")].toString();
            if (failure == null && (type.equals("ERROR") || type.equals("ABORT"))) {
                failure = String.valueOf(event.getMessage());
            } else if (type.equals("COMPLETE") && failure != null) {
                throw new Exception(failure);
            } else if (type.equals("COMPLETE")) {
                return true;
            }
        }
        return false;
    }

    @Override
    public int metricsVersion() throws Exception {
        return new Metrics().version();
    }

    @Override
    public List<String> metricNames() throws Exception {
        return new Metrics().names();
    }

    @Override
    public String metrics(List<String> names) throws Exception {
        return new Metrics().read(names);
    }

    @Override
    public void openStore(String path, String type, String password) throws Exception {
        try (InputStream file = Files.newInputStream(Paths.get(path))) {
            KeyStore.getInstance(type).load(file, password.toCharArray());
        }
    }

    private static boolean isRegistered(String name) throws Exception {
        return ManagementFactory.getPlatformMBeanServer().isRegistered(new ObjectName(name));
    }

    private static Class<?> cassandra(String name) throws ClassNotFoundException {
        return Class.forName("org.apache.cassandra." + name);
    }

    /** Jolokia's threads carry its own class loader, in which Cassandra would not find its files. */
    private static Object call(Method method, Object target, Object... arguments) throws Exception {
        Thread thread = Thread.currentThread();
        ClassLoader own = thread.getContextClassLoader();
        thread.setContextClassLoader(ClassLoader.getSystemClassLoader());
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException e) {
            throw new Exception(e.getCause().toString());
        } finally {
            thread.setContextClassLoader(own);
        }
    }
}
