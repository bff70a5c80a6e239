//! Telling the person, and keeping the machine awake.
