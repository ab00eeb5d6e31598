//! A restore's record, and the work of each of its steps. Later releases read this format.
//!
//! ```text
//! Survey → Stage ┬ Hold → Try → Keep → Serve ──────────┬ Tidy → End
//!                │   └─────┴→ Revert ──────────────────┤
//!                └ Create → SetAside → Truncate → Load ┤
//!                                         └────────┴→ Settle → Empty → Reload
//! ```

use ballast_agent::cassandra::sidecar::protocol::Work;
use ballast_control::job::Effort;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Model,
    route::{Route, Way},
};
use crate::backup::{run::Assignment, site::Site};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::backup) struct Applied {
    pub(super) step: Step,
    pub(super) route: Option<Route>,
    pub(super) started: Option<Timestamp>,
    /// When every node had stopped. From then on, any may have been told to try the new data.
    pub(super) stopped: Option<Timestamp>,
    pub(super) kept: bool,
    pub(super) failure: Option<String>,
    pub(super) effort: Effort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Step {
    #[default]
    Survey,
    Stage,
    Hold,
    Try,
    Keep,
    Serve,
    Revert,
    Create,
    SetAside,
    Truncate,
    Load,
    Settle,
    Empty,
    Reload,
    Tidy,
    End,
}

impl Step {
    pub fn next(self, way: Option<&Way>) -> Self {
        match self {
            Self::Survey => Self::Stage,
            Self::Stage if matches!(way, Some(Way::Switch { .. })) => Self::Hold,
            Self::Stage => Self::Create,
            Self::Hold => Self::Try,
            Self::Try => Self::Keep,
            Self::Keep => Self::Serve,
            Self::Create => Self::SetAside,
            Self::SetAside => Self::Truncate,
            Self::Truncate => Self::Load,
            Self::Settle => Self::Empty,
            Self::Empty => Self::Reload,
            Self::Serve | Self::Revert | Self::Load | Self::Reload => Self::Tidy,
            Self::Tidy | Self::End => Self::End,
        }
    }

    /// Where a failure leads. `None` for a step that is never given up, since data would be left astray.
    pub fn fallback(self) -> Option<Self> {
        match self {
            Self::Survey | Self::Tidy | Self::End => Some(Self::End),
            Self::Stage | Self::Create | Self::SetAside | Self::Serve => Some(Self::Tidy),
            Self::Hold | Self::Try => Some(Self::Revert),
            Self::Truncate | Self::Load => Some(Self::Settle),
            Self::Keep | Self::Revert | Self::Settle | Self::Empty | Self::Reload => None,
        }
    }

    /// Whether nodes must neither join nor restart meanwhile.
    pub fn holds_ring(self) -> bool {
        !matches!(self, Self::Survey | Self::Stage | Self::Serve | Self::Tidy | Self::End)
    }

    pub fn asks_agents(self) -> bool {
        matches!(self, Self::Hold | Self::Try | Self::Keep | Self::Serve | Self::Revert)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Survey => "Reading the backup's description.",
            Self::Stage => "Downloading and checking the backup, beside the live data.",
            Self::Hold => "Stopping Cassandra.",
            Self::Try => "Starting on the restored data, with clients kept out.",
            Self::Keep | Self::Serve => "Letting clients in.",
            Self::Create => "Creating the tables that are missing.",
            Self::SetAside => "Setting the tables' present data aside.",
            Self::Truncate => "Emptying the tables.",
            Self::Load => "Streaming the backup into the ring.",
            Self::Revert | Self::Settle | Self::Empty | Self::Reload => "Putting the old data back.",
            Self::Tidy | Self::End => "Freeing the disk space.",
        }
    }
}

impl Applied {
    /// Nothing in a step that the agents take.
    pub(super) fn assignment(&self, model: &Model, key: &str, site: &Site) -> Assignment {
        let (name, datacenter) = (model.backup.clone(), site.datacenter.clone());
        // It waits for the end of what `Load` began.
        let id = format!("{key}-{:?}", if self.step == Step::Settle { Step::Load } else { self.step });
        let Some(Route { sources, way }) = &self.route else {
            return Assignment::single(
                id,
                site.any_pod(),
                Work::Survey { name, datacenter, only: model.only.clone() },
            );
        };
        let work = |place: usize, own: &[String]| {
            let (key, name, source) =
                (key.to_owned(), name.clone(), own.first().cloned().unwrap_or_default());
            let (tables, from_datacenter) = match (way, self.step) {
                (_, Step::Tidy) => return Some(Work::Tidy { kept: self.kept }),
                (&Way::Switch { in_place }, Step::Stage) => {
                    return Some(Work::StageNode { key, name, source, in_place });
                }
                (Way::Switch { .. }, _) => return None,
                (Way::Load { tables, from_datacenter }, _) => (tables.clone(), from_datacenter.clone()),
            };
            // What concerns the whole ring is always the first pod's, so that it never runs twice at once.
            Some(match (self.step, place) {
                (Step::Stage, _) => Work::StageTables {
                    key,
                    name,
                    sources: own.into(),
                    tables,
                    copies: sources.len().min(3) as u64,
                },
                (Step::Create, 0) => {
                    Work::Create { name, source, from_datacenter, datacenter: datacenter.clone(), tables }
                }
                (Step::SetAside, _) => Work::SetAside { tables },
                (Step::Truncate | Step::Empty, 0) => Work::Truncate { tables },
                (Step::Load | Step::Settle, _) => Work::Load { key, set_aside: false },
                (Step::Reload, _) => Work::Load { key, set_aside: true },
                _ => return None,
            })
        };
        // The first pod by name need not have a node of the backup.
        let mut pods: Vec<_> = sources.iter().collect();
        pods.sort_by_key(|(_, own)| own.is_empty());
        let work = pods
            .into_iter()
            .enumerate()
            .filter_map(|(place, (pod, own))| Some((pod.clone(), work(place, own)?)));
        Assignment { id, work: work.collect() }
    }
}
