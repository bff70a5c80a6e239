//! What git shows to a check, and what checks leave for one another.
