//! What lands is what a person approved.
