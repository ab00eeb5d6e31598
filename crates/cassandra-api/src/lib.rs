//! The CRD types of Cassandra, Medusa, Reaper and Stargate.
