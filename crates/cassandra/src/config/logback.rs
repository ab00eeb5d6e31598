//! The section `logback-xml`, which replaces the image's `logback.xml`.

use std::collections::BTreeMap;

use super::report::{At, Report};

const LEVELS: [&str; 7] = ["ALL", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "OFF"];
const ENCODER: &str =
    "<encoder><pattern>%-5level [%thread] %date{ISO8601} %F:%L - %msg%n</pattern></encoder>";
const ROLLING: &str = "ch.qos.logback.core.rolling";
const ROTATION: [(&str, u64); 3] = [("min-index", 1), ("max-index", 20), ("max-file-size", 20)];

pub fn file(section: &At, report: &mut Report) -> String {
    for (key, entry) in section.entries(report) {
        let rotation =
            ["systemlog-appender-", "debuglog-appender-"].iter().find_map(|log| key.strip_prefix(log));
        let is_known = ROTATION.iter().any(|(name, _)| rotation == Some(name))
            || ["root-log-level", "systemlog-appender-level", "debuglog-enabled", "loggers"].contains(&key);
        if !is_known {
            report.unknown(&entry.path, "logback.xml has no such setting.");
        }
    }
    let root = level(&section.get("root-log-level"), report);
    let threshold = level(&section.get("systemlog-appender-level"), report);
    let filter = format!(
        r#"<filter class="ch.qos.logback.classic.filter.ThresholdFilter"><level>{threshold}</level></filter>"#
    );

    // The container's output stands in for the sidecar that showed system.log, so it has the same level.
    let mut parts = vec![
        format!(
            r#"<appender name="console" class="ch.qos.logback.core.ConsoleAppender">{filter}{ENCODER}</appender>"#
        ),
        appender(section, "system", &filter, report),
    ];
    let mut outputs = r#"<appender-ref ref="console"/><appender-ref ref="system"/>"#.to_owned();
    if section.get("debuglog-enabled").boolean(report).unwrap_or(true) {
        parts.push(appender(section, "debug", "", report));
        parts.push(
            "<appender name=\"queued\" class=\"ch.qos.logback.classic.AsyncAppender\"><queueSize>1024</queueSize>\
             <discardingThreshold>0</discardingThreshold><includeCallerData>true</includeCallerData>\
             <appender-ref ref=\"debug\"/></appender>"
                .into(),
        );
        outputs.push_str(r#"<appender-ref ref="queued"/>"#);
    }
    parts.push(format!(r#"<root level="{root}">{outputs}</root>"#));
    let loggers = loggers(&section.get("loggers"), report).into_iter();
    parts.extend(loggers.map(|(name, level)| format!(r#"<logger name="{name}" level="{level}"/>"#)));
    // `nodetool setlogginglevel` resets levels through that MBean.
    format!("<configuration>\n  <jmxConfigurator/>\n  {}\n</configuration>\n", parts.join("\n  "))
}

fn appender(section: &At, log: &str, filter: &str, report: &mut Report) -> String {
    let [first, last, megabytes] = ROTATION.map(|(key, default)| {
        section.get(&format!("{log}log-appender-{key}")).count(report).unwrap_or(default)
    });
    let path = format!("${{cassandra.logdir}}/{log}.log");
    format!(
        r#"<appender name="{log}" class="{ROLLING}.RollingFileAppender">{filter}
    <file>{path}</file>
    <rollingPolicy class="{ROLLING}.FixedWindowRollingPolicy">
      <fileNamePattern>{path}.%i.zip</fileNamePattern><minIndex>{first}</minIndex><maxIndex>{last}</maxIndex>
    </rollingPolicy>
    <triggeringPolicy class="{ROLLING}.SizeBasedTriggeringPolicy"><maxFileSize>{megabytes}MB</maxFileSize></triggeringPolicy>
    {ENCODER}
  </appender>"#
    )
}

fn loggers(list: &At, report: &mut Report) -> BTreeMap<String, &'static str> {
    let mut loggers = BTreeMap::from([
        ("org.apache.cassandra".into(), "DEBUG"),
        ("com.thinkaurelius.thrift".into(), "ERROR"),
    ]);
    for logger in list.items(report) {
        let is_java_name = |name: &String| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._$-".contains(c))
        };
        let name = logger.get("name").scalar().filter(is_java_name);
        let name =
            logger.expect(name, "a logger", "a name such as org.apache.cassandra.db, and a level", report);
        loggers.extend(name.map(|name| (name, level(&logger.get("level"), report))));
    }
    loggers
}

fn level(entry: &At, report: &mut Report) -> &'static str {
    let found = LEVELS
        .into_iter()
        .find(|level| entry.value.as_str().is_some_and(|text| level.eq_ignore_ascii_case(text)));
    entry.expect(found, "a log level", &format!("one of {}", LEVELS.join(", ")), report).unwrap_or("INFO")
}
