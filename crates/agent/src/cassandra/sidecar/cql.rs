//! Reads a backup's `schema.cql`, ours or Medusa's, just far enough to know what each statement belongs to.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::Regex;

use super::protocol::Tables;
use crate::cassandra::operations::{by_datacenter, identifier};

/// Where `SimpleStrategy` keeps its one factor.
pub const SIMPLE_FACTOR: &str = "replication_factor";
const NAME: &str = r#"("(?:[^"]|"")+"|\w+)"#;

pub struct Schema(Vec<Statement>);

struct Statement {
    text: String,
    keyspace: String,
    about: About,
}

#[derive(PartialEq)]
enum About {
    Keyspace,
    /// A type.
    Shared,
    Table(String),
    /// A later change, an index or a view of this table.
    Addition(String),
}

pub fn is_system(keyspace: &str) -> bool {
    ["system", "system_auth", "system_distributed", "system_schema", "system_traces"].contains(&keyspace)
}

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("NAME", NAME)).expect("it is valid")
}

impl Schema {
    pub fn parse(text: &str) -> Self {
        Self(split(text, ';').into_iter().filter_map(Statement::parse).collect())
    }

    /// The tables that `only` names by `keyspace` or `keyspace.table`, or else all of which the backup has rows.
    pub fn select(&self, only: &[String], datacenter: &str) -> Result<Tables, String> {
        let is_held =
            |keyspace: &str| !is_system(keyspace) && has_replicas(&self.factors(keyspace), datacenter);
        let all = self.0.iter().filter_map(|statement| match &statement.about {
            About::Table(table) if is_held(&statement.keyspace) => {
                Some((statement.keyspace.clone(), table.clone()))
            }
            _ => None,
        });
        let mut all: Tables = all.collect();
        let names = |given: &str, (keyspace, table): &(String, String)| {
            let given = given.trim().replace('"', "");
            given == *keyspace || given == format!("{keyspace}.{table}")
        };
        if let Some(unknown) = only.iter().find(|given| !all.iter().any(|table| names(given, table))) {
            return Err(format!(
                "the backup has no user table that {unknown:?} names, or none with replicas in {datacenter}; case counts"
            ));
        }
        all.retain(|table| only.is_empty() || only.iter().any(|given| names(given, table)));
        Ok(all)
    }

    fn factors(&self, keyspace: &str) -> BTreeMap<String, u32> {
        static FACTOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"'((?:[^']|'')+)'\s*:\s*'?(\d+)"));
        let factors =
            self.of(keyspace, |about| *about == About::Keyspace).flat_map(|text| FACTOR.captures_iter(text));
        factors.filter_map(|factor| Some((factor[1].replace("''", "'"), factor[2].parse().ok()?))).collect()
    }

    /// The backup's datacenter becomes this one, and other datacenters are left out.
    pub fn create_keyspace(&self, keyspace: &str, (from, to): (&str, &str)) -> String {
        let factors = self.factors(keyspace);
        let factor = factors.get(from).or(factors.get(SIMPLE_FACTOR)).copied().unwrap_or(1);
        let replication = match factors.get(SIMPLE_FACTOR) {
            Some(_) => format!("{{'class': 'SimpleStrategy', '{SIMPLE_FACTOR}': {factor}}}"),
            None => by_datacenter(&[(to.into(), factor)].into()),
        };
        format!("CREATE KEYSPACE IF NOT EXISTS {} WITH replication = {replication}", identifier(keyspace))
    }

    /// The table, with what it may depend on and all that belongs to it.
    pub fn create_table(&self, keyspace: &str, table: &str) -> Vec<String> {
        let is_needed = |about: &About| match about {
            About::Table(name) | About::Addition(name) => name == table,
            About::Shared => true,
            About::Keyspace => false,
        };
        self.of(keyspace, is_needed).map(String::from).collect()
    }

    /// Each one's name, and the first word of its type.
    pub fn columns(&self, keyspace: &str, table: &str) -> Vec<(String, String)> {
        static COLUMN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^NAME\s+([\w"'.]+)"#));
        let definitions = self.of(keyspace, |about| matches!(about, About::Table(name) if name == table));
        let entries =
            definitions.flat_map(|text| split(text.split_once('(').map_or("", |(_, rest)| rest), ','));
        let column =
            |entry: String| COLUMN.captures(&entry).map(|found| (found[1].to_owned(), found[2].to_owned()));
        let columns = entries.filter_map(column).filter(|(name, _)| !name.eq_ignore_ascii_case("primary"));
        columns.map(|(name, data_type)| (unquoted(&name), data_type)).collect()
    }

    fn of(&self, keyspace: &str, wanted: impl Fn(&About) -> bool) -> impl Iterator<Item = &str> {
        let chosen =
            self.0.iter().filter(move |statement| statement.keyspace == keyspace && wanted(&statement.about));
        chosen.map(|statement| statement.text.as_str())
    }
}

pub fn has_replicas(factors: &BTreeMap<String, u32>, datacenter: &str) -> bool {
    [datacenter, SIMPLE_FACTOR].iter().any(|key| factors.get(*key).is_some_and(|factor| *factor > 0))
}

impl Statement {
    /// Functions and triggers are code, which a bucket must not bring into a cluster.
    fn parse(text: String) -> Option<Self> {
        type Form = (&'static str, fn(String) -> About);
        const FORMS: [Form; 6] = [
            (r"CREATE KEYSPACE (?:IF NOT EXISTS )?NAME", |_| About::Keyspace),
            (r"CREATE TYPE (?:IF NOT EXISTS )?NAME\.NAME", |_| About::Shared),
            (r"CREATE TABLE (?:IF NOT EXISTS )?NAME\.NAME", About::Table),
            (r"ALTER TABLE NAME\.NAME", About::Addition),
            (r"CREATE (?:CUSTOM )?INDEX .*? ON NAME\.NAME", About::Addition),
            (r"CREATE MATERIALIZED VIEW .*? FROM NAME\.NAME", About::Addition),
        ];
        static PATTERNS: LazyLock<[Regex; 6]> =
            LazyLock::new(|| FORMS.map(|(form, _)| pattern(&format!("(?is)^{}", form.replace(' ', r"\s+")))));
        let (names, about) =
            PATTERNS.iter().zip(FORMS).find_map(|(form, (_, about))| Some((form.captures(&text)?, about)))?;
        let (keyspace, table) = (unquoted(&names[1]), names.get(2).map(|name| unquoted(name.as_str())));
        Some(Self { keyspace, about: about(table.unwrap_or_default()), text })
    }
}

fn unquoted(name: &str) -> String {
    let inner = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| name.to_lowercase(), |inner| inner.replace("\"\"", "\""))
}

/// Splits outside quotes and brackets, drops comments, and ends at a bracket that was never opened.
fn split(text: &str, separator: char) -> Vec<String> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?s)'[^']*'|"[^"]*"|\$\$.*?\$\$|/\*.*?\*/|(?:--|//)[^\n]*|[\w\s]+|."#));
    let (mut parts, mut part, mut depth) = (Vec::new(), String::new(), 0);
    for token in TOKEN.find_iter(text).map(|token| token.as_str()) {
        match token {
            "(" | "<" if separator != ';' => depth += 1,
            ")" | ">" if separator != ';' && depth == 0 => break,
            ")" | ">" if separator != ';' => depth -= 1,
            _ => {}
        }
        if depth == 0 && token.starts_with(separator) {
            parts.push(std::mem::take(&mut part));
        } else if !["/*", "--", "//"].iter().any(|comment| token.starts_with(comment)) {
            part.push_str(token);
        }
    }
    parts.into_iter().chain([part]).map(|part| part.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"
        CREATE KEYSPACE system_auth WITH replication = {'class': 'SimpleStrategy', 'replication_factor': '1'};
        CREATE TABLE system_auth.roles (role text PRIMARY KEY);
        CREATE KEYSPACE "Shop" WITH replication = {'class': 'NetworkTopologyStrategy', 'east': '3', 'west': '2'};
        CREATE TYPE "Shop".address (street text);
        CREATE FUNCTION "Shop".twice(n int) CALLED ON NULL INPUT RETURNS int LANGUAGE java AS $$return 2 * n;$$;
        /* CREATE TABLE "Shop".thrift (key blob PRIMARY KEY); */
        CREATE TABLE IF NOT EXISTS "Shop".orders (
            id int, "a,""b" map<text, frozen<address>>, day date, PRIMARY KEY (id, day)
        ) WITH comment = 'it''s; -- no comment' AND compaction = {'class': 'A', 'b': '1'};
        CREATE INDEX by_day ON "Shop".orders (day);
        CREATE MATERIALIZED VIEW "Shop".days AS
            SELECT *
            FROM "Shop".orders WHERE day > '2020-01-01' PRIMARY KEY (day, id);
        CREATE TABLE "Shop".peers_log (id int PRIMARY KEY);
        CREATE KEYSPACE far WITH replication = {'class': 'NetworkTopologyStrategy', 'west': '3'};
        CREATE TABLE far.away (id int PRIMARY KEY);"#;

    #[test]
    fn only_user_tables_with_rows_in_the_backup_can_be_chosen() {
        let select = |only: &[&str]| {
            let only: Vec<_> = only.iter().map(ToString::to_string).collect();
            let tables = Schema::parse(TEXT).select(&only, "east").ok()?;
            Some(tables.into_iter().map(|(_, table)| table).collect::<Vec<_>>())
        };
        assert_eq!(select(&[]).unwrap(), ["orders", "peers_log"]);
        assert_eq!(select(&["Shop"]), select(&[]));
        assert_eq!(select(&[r#""Shop".orders"#]).unwrap(), ["orders"]);
        for name in ["shop", "Shop.days", "Shop.thrift", "far", "system_auth", ""] {
            assert_eq!(select(&[name]), None, "{name}");
        }
    }

    #[test]
    fn a_table_comes_with_its_types_indexes_and_views() {
        let schema = Schema::parse(TEXT);
        let statements = schema.create_table("Shop", "orders");
        let starts: Vec<_> = statements.iter().map(|statement| &statement[..12]).collect();
        assert_eq!(starts, ["CREATE TYPE ", "CREATE TABLE", "CREATE INDEX", "CREATE MATER"]);
        assert!(statements[1].contains("'it''s; -- no comment'"));
        let columns =
            [("id", "int"), ("a,\"b", "map"), ("day", "date")].map(|(name, kind)| (name.into(), kind.into()));
        assert_eq!(schema.columns("Shop", "orders"), columns);
        assert!(
            schema.create_keyspace("Shop", ("east", "dc1")).ends_with("'NetworkTopologyStrategy', 'dc1': 3}")
        );
    }
}
