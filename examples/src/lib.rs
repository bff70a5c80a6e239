//! Programs that embed praetor.
