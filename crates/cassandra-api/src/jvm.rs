//! The JVM flags that a K8ssandraCluster names one by one.

use ballast_core_api::{Quantity, from_defaults};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Flags for Cassandra's JVM. Unset fields keep the defaults of the release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JvmOptions {
    /// Both the initial and the largest heap.
    #[serde(rename = "heapSize", skip_serializing_if = "Option::is_none")]
    pub heap_size: Option<Quantity>,
    /// The initial heap: `-Xms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_initial_size: Option<Quantity>,
    /// The largest heap: `-Xmx`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_max_size: Option<Quantity>,
    /// Superseded by `gc_cms_heap_size_young_generation`.
    #[serde(rename = "heapNewGenSize", skip_serializing_if = "Option::is_none")]
    pub heap_new_gen_size: Option<Quantity>,
    /// More flags, passed as they are.
    #[serde(rename = "additionalOptions", default, skip_serializing_if = "Vec::is_empty")]
    pub additional_options: Vec<String>,
    /// More lines for `jvm-server.options`.
    #[serde(rename = "additionalJvmServerOptions", default, skip_serializing_if = "Vec::is_empty")]
    pub additional_jvm_server_options: Vec<String>,
    /// More lines for `jvm8-server.options`.
    #[serde(rename = "additionalJvm8ServerOptions", default, skip_serializing_if = "Vec::is_empty")]
    pub additional_jvm8_server_options: Vec<String>,
    /// More lines for `jvm11-server.options`.
    #[serde(rename = "additionalJvm11ServerOptions", default, skip_serializing_if = "Vec::is_empty")]
    pub additional_jvm11_server_options: Vec<String>,
    /// The garbage collector.
    #[serde(default)]
    pub gc: GarbageCollector,
    /// The young generation under CMS: `-Xmn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_cms_heap_size_young_generation: Option<Quantity>,
    /// `-XX:CMSInitiatingOccupancyFraction`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub gc_cms_initiating_occupancy_fraction: Option<i64>,
    /// `-XX:MaxTenuringThreshold`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_cms_max_tenuring_threshold: Option<i64>,
    /// `-XX:SurvivorRatio`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_cms_survivor_ratio: Option<i64>,
    /// `-XX:CMSWaitDuration`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_cms_wait_duration_ms: Option<i64>,
    /// `-XX:ConcGCThreads`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_g1_conc_threads: Option<i64>,
    /// `-XX:InitiatingHeapOccupancyPercent`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub gc_g1_initiating_heap_occupancy_percent: Option<i64>,
    /// `-XX:MaxGCPauseMillis`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_g1_max_gc_pause_ms: Option<i64>,
    /// `-XX:ParallelGCThreads`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_g1_parallel_threads: Option<i64>,
    /// `-XX:G1RSetUpdatingPauseTimePercent`
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub gc_g1_rset_updating_pause_time_percent: Option<i64>,
    /// `-XX:+PrintGCApplicationStoppedTime`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_application_stopped_time: Option<bool>,
    /// `-XX:+PrintGCDateStamps`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_date_stamps: Option<bool>,
    /// `-XX:+PrintGCDetails`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_details: Option<bool>,
    /// `-XX:PrintFLSStatistics=1`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_flss_statistics: Option<bool>,
    /// `-XX:+PrintHeapAtGC`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_heap: Option<bool>,
    /// `-XX:GCLogFileSize`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_log_file_size: Option<Quantity>,
    /// `-XX:NumberOfGCLogFiles`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_number_of_log_files: Option<i64>,
    /// `-XX:+PrintPromotionFailure`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_promotion_failure: Option<bool>,
    /// `-XX:+PrintTenuringDistribution`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_tenuring_distribution: Option<bool>,
    /// `-Xloggc:/var/log/cassandra/gc.log`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_use_log_file: Option<bool>,
    /// `-XX:+UseGCLogFileRotation`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gc_print_use_log_file_rotation: Option<bool>,
    /// `-Dcassandra.available_processors`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_available_processors: Option<i64>,
    /// `-Dcassandra.disable_auth_caches_remote_configuration`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_disable_auth_caches_remote_configuration: Option<bool>,
    /// `-Dcassandra.expiration_date_overflow_policy`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_expiration_date_overflow_policy: Option<String>,
    /// `-Dcassandra.force_3_0_protocol_version`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_force_3_0_protocol_version: Option<bool>,
    /// `-Dcassandra.force_default_indexing_page_size`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_force_default_indexing_page_size: Option<bool>,
    /// `-Dcassandra.maxHintTTL`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_max_hint_ttl_seconds: Option<i64>,
    /// `-Dcassandra.metricsReporterConfigFile`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_metrics_reporter_config_file: Option<String>,
    /// `-Dcassandra.ring_delay_ms`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_ring_delay_ms: Option<i64>,
    /// `-Dcassandra.triggers_dir`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_triggers_directory: Option<String>,
    /// `-Dcassandra.write_survey`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_write_survey: Option<bool>,
    /// `-XX:-RestrictContended`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_disable_contended_annotations: Option<bool>,
    /// `-XX:+FlightRecorder`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_enable_flight_recorder: Option<bool>,
    /// Listens for a debugger on port 1414.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_listen_remote_debuggers: Option<bool>,
    /// `-XX:+LogCompilation`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_log_compilation: Option<bool>,
    /// `-XX:+DebugNonSafepoints`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_non_safepoints: Option<bool>,
    /// `-XX:+PreserveFramePointer`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_preserve_frame_pointer: Option<bool>,
    /// `-XX:+UnlockCommercialFeatures`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_unlock_commercial_features: Option<bool>,
    /// `-XX:+UnlockDiagnosticVMOptions`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_unlock_diagnostic_vm_options: Option<bool>,
    /// `-Djdk.attach.allowAttachSelf`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jdk_allow_attach_self: Option<bool>,
    /// Who may reach JMX, such as `local-no-auth`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_connection_type: Option<String>,
    /// The port of JMX.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_port: Option<i64>,
    /// Whether remote JMX uses TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_remote_ssl: Option<bool>,
    /// Flags that configure TLS for remote JMX.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_remote_ssl_opts: Option<String>,
    /// Whether remote JMX clients must present a certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_remote_ssl_require_client_auth: Option<bool>,
    /// `-Dio.netty.eventLoop.maxPendingTasks`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub netty_eventloop_maxpendingtasks: Option<i64>,
    /// `-Dio.netty.tryReflectionSetAccessible`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub netty_try_reflection_set_accessible: Option<bool>,
    /// `-Dsun.nio.PageAlignDirectMemory`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nio_align_direct_memory: Option<bool>,
    /// `-Djdk.nio.maxCachedBufferSize`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nio_maxcachedbuffersize: Option<Quantity>,
    /// `-XX:+AlwaysPreTouch`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_always_pre_touch: Option<bool>,
    /// `-XX:+CrashOnOutOfMemoryError`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_crash_on_out_of_memory_error: Option<bool>,
    /// `-XX:-UseBiasedLocking`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_disable_biased_locking: Option<bool>,
    /// `-XX:+PerfDisableSharedMem`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_disable_perf_shared_mem: Option<bool>,
    /// `-ea`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_enable_assertions: Option<bool>,
    /// `-XX:ThreadPriorityPolicy=42`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_enable_non_root_thread_priority: Option<bool>,
    /// `-XX:+UseThreadPriorities`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_enable_thread_priorities: Option<bool>,
    /// `-XX:+ExitOnOutOfMemoryError`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_exit_on_out_of_memory_error: Option<bool>,
    /// `-XX:GuaranteedSafepointInterval`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_guaranteed_safepoint_interval_ms: Option<i64>,
    /// `-XX:+HeapDumpOnOutOfMemoryError`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_heap_dump_on_out_of_memory_error: Option<bool>,
    /// `-Xss`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_per_thread_stack_size: Option<Quantity>,
    /// `-Djava.net.preferIPv4Stack`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_prefer_ipv4: Option<bool>,
    /// `-Dcassandra.printHeapHistogramOnOutOfMemoryError`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_print_heap_histogram_on_out_of_memory_error: Option<bool>,
    /// `-XX:+ResizeTLAB`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_resize_tlab: Option<bool>,
    /// `-XX:StringTableSize`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_string_table_size: Option<Quantity>,
    /// `-XX:+UseNUMA`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_use_numa: Option<bool>,
    /// `-XX:+UseTLAB`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_use_tlab: Option<bool>,
}

impl Default for JvmOptions {
    fn default() -> Self {
        from_defaults()
    }
}

/// A garbage collector. `Custom` leaves the choice to your own flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GarbageCollector {
    #[default]
    #[serde(rename = "G1GC")]
    G1,
    #[serde(rename = "CMS")]
    Cms,
    #[serde(rename = "ZGC")]
    Z,
    Shenandoah,
    Graal,
    Custom,
}
