//! What a long run leaves behind, and what it reads again.
