//! The parts of etcd's `etcdserverpb` messages that Ballast uses, with their field numbers from `rpc.proto`.

use prost::Message;

#[derive(Clone, Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    pub cluster_id: u64,
    #[prost(uint64, tag = "2")]
    pub member_id: u64,
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct SnapshotChunk {
    #[prost(bytes = "vec", tag = "3")]
    pub blob: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Status {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(uint64, tag = "3")]
    pub db_size: u64,
    /// Zero while there is none.
    #[prost(uint64, tag = "4")]
    pub leader: u64,
    #[prost(uint64, tag = "6")]
    pub raft_term: u64,
    /// Alarms, and the lack of a leader.
    #[prost(string, repeated, tag = "8")]
    pub errors: Vec<String>,
    #[prost(uint64, tag = "9")]
    pub db_size_in_use: u64,
    #[prost(bool, tag = "10")]
    pub is_learner: bool,
    #[prost(uint64, tag = "12")]
    pub db_size_quota: u64,
}

impl Status {
    pub fn has(&self, alarm: Alarm) -> bool {
        let name = format!("{alarm:?}").to_uppercase();
        self.errors.iter().any(|error| error.contains(&name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    NoSpace = 1,
    Corrupt = 2,
}

#[derive(Clone, Message)]
pub struct AlarmRequest {
    /// 0 lists them, and 2 takes one down.
    #[prost(int32, tag = "1")]
    pub action: i32,
    #[prost(uint64, tag = "2")]
    pub member_id: u64,
    #[prost(int32, tag = "3")]
    pub alarm: i32,
}

#[derive(Clone, Message)]
pub struct AlarmList {
    #[prost(message, repeated, tag = "2")]
    pub alarms: Vec<RaisedAlarm>,
}

#[derive(Clone, Message)]
pub struct RaisedAlarm {
    #[prost(uint64, tag = "1")]
    pub member_id: u64,
    #[prost(int32, tag = "2")]
    pub alarm: i32,
}

#[derive(Clone, Message)]
pub struct Compaction {
    #[prost(int64, tag = "1")]
    pub revision: i64,
    /// Waits until the pages are free.
    #[prost(bool, tag = "2")]
    pub physical: bool,
}

#[derive(Clone, Message)]
pub struct HashReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(uint32, tag = "2")]
    pub hash: u32,
}

#[derive(Clone, Message)]
pub struct Member {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Empty until the member has started.
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, repeated, tag = "3")]
    pub peer_urls: Vec<String>,
    #[prost(bool, tag = "5")]
    pub is_learner: bool,
}

#[derive(Clone, Message)]
pub struct MemberListRequest {
    #[prost(bool, tag = "1")]
    pub linearizable: bool,
}

#[derive(Clone, Message)]
pub struct MemberList {
    #[prost(message, repeated, tag = "2")]
    pub members: Vec<Member>,
}

#[derive(Clone, Message)]
pub struct MemberAddRequest {
    #[prost(string, repeated, tag = "1")]
    pub peer_urls: Vec<String>,
    #[prost(bool, tag = "2")]
    pub is_learner: bool,
}

/// The request to remove, promote or hand leadership to a member.
#[derive(Clone, Message)]
pub struct MemberId {
    #[prost(uint64, tag = "1")]
    pub id: u64,
}

/// The request to log in, to add a user or to change a password.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct User {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub password: String,
    #[prost(message, optional, tag = "3")]
    pub options: Option<UserOptions>,
}

#[derive(Clone, Message)]
pub struct UserOptions {
    #[prost(bool, tag = "1")]
    pub no_password: bool,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Token {
    #[prost(string, tag = "2")]
    pub token: String,
}

#[derive(Clone, Message)]
pub struct Role {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, Message)]
pub struct Grant {
    #[prost(string, tag = "1")]
    pub user: String,
    #[prost(string, tag = "2")]
    pub role: String,
}

#[derive(Clone, Message)]
pub struct AuthStatus {
    #[prost(bool, tag = "2")]
    pub enabled: bool,
}
