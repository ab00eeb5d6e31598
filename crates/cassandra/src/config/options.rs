//! The named JVM options: each one's key in a datacenter's `config`, its field in `jvmOptions`, and its flag.

use ballast_agent::cassandra::flags::Collector::{self, Cms, G1};

use self::Form::{Boolean, Bytes, Count, Size, Switch, Word};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// True adds the flag, and false takes it out.
    Switch,
    /// The rest are written after the flag.
    Boolean,
    Count,
    Word,
    /// A size, which may keep a unit.
    Size,
    /// A size that Java reads as a plain number.
    Bytes,
}

/// The key, the field of `jvmOptions` (or nothing), the form and the flag.
type Row = (&'static str, &'static str, Form, &'static str);

#[derive(Clone, Copy)]
pub struct Named {
    pub key: &'static str,
    pub field: &'static str,
    pub form: Form,
    pub flag: &'static str,
    /// The only collector that it is for.
    pub collector: Option<Collector>,
}

pub fn all() -> impl Iterator<Item = Named> {
    let groups = [(None, GENERAL), (Some(Cms), FOR_CMS), (Some(G1), FOR_G1)];
    groups.into_iter().flat_map(|(collector, rows)| {
        rows.iter().map(move |&(key, field, form, flag)| Named { key, field, form, flag, collector })
    })
}

/// Some keys have hyphens in one version and underscores in another.
pub fn find(key: &str) -> Option<Named> {
    let key = key.replace('-', "_");
    all().find(|named| named.key.replace('-', "_") == key)
}

#[rustfmt::skip]
const GENERAL: &[Row] = &[
    ("initial_heap_size", "heap_initial_size", Size, "-Xms"),
    ("max_heap_size", "heap_max_size", Size, "-Xmx"),
    ("heap_size_young_generation", "gc_cms_heap_size_young_generation", Size, "-Xmn"),
    ("max_direct_memory", "", Size, "-XX:MaxDirectMemorySize="),
    ("per_thread_stack_size", "vm_per_thread_stack_size", Size, "-Xss"),
    ("string_table_size", "vm_string_table_size", Bytes, "-XX:StringTableSize="),
    ("enable_assertions", "vm_enable_assertions", Switch, "-ea"),
    ("use_thread_priorities", "vm_enable_thread_priorities", Switch, "-XX:+UseThreadPriorities"),
    ("thread_priority_policy_42", "vm_enable_non_root_thread_priority", Switch, "-XX:ThreadPriorityPolicy=42"),
    ("heap_dump_on_out_of_memory_error", "vm_heap_dump_on_out_of_memory_error", Switch, "-XX:+HeapDumpOnOutOfMemoryError"),
    ("exit_on_out_of_memory_error", "vm_exit_on_out_of_memory_error", Switch, "-XX:+ExitOnOutOfMemoryError"),
    ("crash_on_out_of_memory_error", "vm_crash_on_out_of_memory_error", Switch, "-XX:+CrashOnOutOfMemoryError"),
    ("print_heap_histogram_on_out_of_memory_error", "vm_print_heap_histogram_on_out_of_memory_error", Boolean, "-Dcassandra.printHeapHistogramOnOutOfMemoryError="),
    ("always_pre_touch", "vm_always_pre_touch", Switch, "-XX:+AlwaysPreTouch"),
    // Despite the key's name, true turns biased locking off.
    ("use-biased-locking", "vm_disable_biased_locking", Switch, "-XX:-UseBiasedLocking"),
    ("use_tlb", "vm_use_tlab", Switch, "-XX:+UseTLAB"),
    ("resize_tlb", "vm_resize_tlab", Switch, "-XX:+ResizeTLAB"),
    ("use_numa", "vm_use_numa", Switch, "-XX:+UseNUMA"),
    ("perf_disable_shared_mem", "vm_disable_perf_shared_mem", Switch, "-XX:+PerfDisableSharedMem"),
    ("java_net_prefer_ipv4_stack", "vm_prefer_ipv4", Switch, "-Djava.net.preferIPv4Stack=true"),
    ("guaranteed-safepoint-interval", "vm_guaranteed_safepoint_interval_ms", Count, "-XX:GuaranteedSafepointInterval="),
    ("parallel_gc_threads", "gc_g1_parallel_threads", Count, "-XX:ParallelGCThreads="),
    ("conc_gc_threads", "gc_g1_conc_threads", Count, "-XX:ConcGCThreads="),

    ("io_netty_eventloop_maxpendingtasks", "netty_eventloop_maxpendingtasks", Count, "-Dio.netty.eventLoop.maxPendingTasks="),
    ("io_netty_try_reflection_set_accessible", "netty_try_reflection_set_accessible", Switch, "-Dio.netty.tryReflectionSetAccessible=true"),
    ("jdk_nio_maxcachedbuffersize", "nio_maxcachedbuffersize", Bytes, "-Djdk.nio.maxCachedBufferSize="),
    ("page-align-direct-memory", "nio_align_direct_memory", Switch, "-Dsun.nio.PageAlignDirectMemory=true"),
    ("jdk_attach_allow_attach_self", "jdk_allow_attach_self", Switch, "-Djdk.attach.allowAttachSelf=true"),

    ("cassandra_available_processors", "cassandra_available_processors", Count, "-Dcassandra.available_processors="),
    ("cassandra_metrics_reporter_config_file", "cassandra_metrics_reporter_config_file", Word, "-Dcassandra.metricsReporterConfigFile="),
    ("cassandra_ring_delay_ms", "cassandra_ring_delay_ms", Count, "-Dcassandra.ring_delay_ms="),
    ("cassandra_triggers_dir", "cassandra_triggers_directory", Word, "-Dcassandra.triggers_dir="),
    ("cassandra_write_survey", "cassandra_write_survey", Boolean, "-Dcassandra.write_survey="),
    ("cassandra_disable_auth_caches_remote_configuration", "cassandra_disable_auth_caches_remote_configuration", Boolean, "-Dcassandra.disable_auth_caches_remote_configuration="),
    ("cassandra_force_default_indexing_page_size", "cassandra_force_default_indexing_page_size", Boolean, "-Dcassandra.force_default_indexing_page_size="),
    ("cassandra_force_3_0_protocol_version", "cassandra_force_3_0_protocol_version", Switch, "-Dcassandra.force_3_0_protocol_version=true"),
    ("cassandra_expiration_date_overflow_policy", "cassandra_expiration_date_overflow_policy", Word, "-Dcassandra.expiration_date_overflow_policy="),
    ("cassandra_max_hint_ttl", "cassandra_max_hint_ttl_seconds", Count, "-Dcassandra.maxHintTTL="),
    ("cassandra_join_ring", "", Boolean, "-Dcassandra.join_ring="),
    ("cassandra_load_ring_state", "", Boolean, "-Dcassandra.load_ring_state="),
    ("cassandra_replay_list", "", Word, "-Dcassandra.replayList="),
    ("cassandra_config_directory", "", Word, "-Dcassandra.config="),
    ("cassandra_initial_token", "", Word, "-Dcassandra.initial_token="),
    ("cassandra_replace_address", "", Word, "-Dcassandra.replace_address="),

    ("print_gc_details", "gc_print_details", Switch, "-XX:+PrintGCDetails"),
    ("print_gc_date_stamps", "gc_print_date_stamps", Switch, "-XX:+PrintGCDateStamps"),
    ("print_heap_at_gc", "gc_print_heap", Switch, "-XX:+PrintHeapAtGC"),
    ("print_tenuring_distribution", "gc_print_tenuring_distribution", Switch, "-XX:+PrintTenuringDistribution"),
    ("print_gc_application_stopped_time", "gc_print_application_stopped_time", Switch, "-XX:+PrintGCApplicationStoppedTime"),
    ("print_promotion_failure", "gc_print_promotion_failure", Switch, "-XX:+PrintPromotionFailure"),
    ("print_flss_statistics", "gc_print_flss_statistics", Switch, "-XX:PrintFLSStatistics=1"),
    ("log_gc", "gc_print_use_log_file", Switch, "-Xloggc:/var/log/cassandra/gc.log"),
    ("use_gc_log_file_rotation", "gc_print_use_log_file_rotation", Switch, "-XX:+UseGCLogFileRotation"),
    ("number_of_gc_log_files", "gc_print_number_of_log_files", Count, "-XX:NumberOfGCLogFiles="),
    ("gc_log_file_size", "gc_print_log_file_size", Size, "-XX:GCLogFileSize="),

    ("unlock_commercial_features", "debug_unlock_commercial_features", Switch, "-XX:+UnlockCommercialFeatures"),
    ("flight_recorder", "debug_enable_flight_recorder", Switch, "-XX:+FlightRecorder"),
    ("agent_lib_jdwp", "debug_listen_remote_debuggers", Switch, "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=1414"),
    ("restrict-contended", "debug_disable_contended_annotations", Switch, "-XX:-RestrictContended"),
    ("debug-non-safepoints", "debug_non_safepoints", Switch, "-XX:+DebugNonSafepoints"),
    ("unlock-diagnostic-vm-options", "debug_unlock_diagnostic_vm_options", Switch, "-XX:+UnlockDiagnosticVMOptions"),
    ("log_compilation", "debug_log_compilation", Switch, "-XX:+LogCompilation"),
    ("preserve-frame-pointer", "debug_preserve_frame_pointer", Switch, "-XX:+PreserveFramePointer"),
];

#[rustfmt::skip]
const FOR_CMS: &[Row] = &[
    ("survivor_ratio", "gc_cms_survivor_ratio", Count, "-XX:SurvivorRatio="),
    ("max_tenuring_threshold", "gc_cms_max_tenuring_threshold", Count, "-XX:MaxTenuringThreshold="),
    ("cms_initiating_occupancy_fraction", "gc_cms_initiating_occupancy_fraction", Count, "-XX:CMSInitiatingOccupancyFraction="),
    ("cms_wait_duration", "gc_cms_wait_duration_ms", Count, "-XX:CMSWaitDuration="),
];

#[rustfmt::skip]
const FOR_G1: &[Row] = &[
    ("g1r_set_updating_pause_time_percent", "gc_g1_rset_updating_pause_time_percent", Count, "-XX:G1RSetUpdatingPauseTimePercent="),
    ("max_gc_pause_millis", "gc_g1_max_gc_pause_ms", Count, "-XX:MaxGCPauseMillis="),
    ("initiating_heap_occupancy_percent", "gc_g1_initiating_heap_occupancy_percent", Count, "-XX:InitiatingHeapOccupancyPercent="),
];
