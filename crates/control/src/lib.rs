//! The control loop that every system shares.
