//! The public agent type for a vendor's program that signs in with a login or a key.

/// Declares the public agent for a [`Vendor`](super::Vendor) and its [`Driver`](super::Driver).
macro_rules! program_agent {
    ($(#[$doc:meta])* $agent:ident { vendor: $vendor:expr, driver: $driver:expr }) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $agent {
            program: $crate::program::Program,
        }

        impl $agent {
            /// Finds the program on the host's `PATH`, and signs in with
            /// [`Auth::Auto`](crate::Auth::Auto).
            pub fn new() -> Self {
                Self { program: $crate::program::Program::new(&$vendor) }
            }

            /// Names the program: a path, or a name to look up on the host's `PATH`.
            #[must_use]
            pub fn program(mut self, program: impl Into<std::path::PathBuf>) -> Self {
                self.program.name = program.into();
                self
            }

            /// Names the project's folder in the user's checkout. The program's settings there may
            /// choose a model. If they choose a provider and the user's own do not, the agent
            /// refuses to run.
            #[must_use]
            pub fn project(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
                self.program.project = Some(folder.into());
                self
            }

            /// Chooses how the program signs in.
            #[must_use]
            pub fn auth(mut self, auth: $crate::Auth) -> Self {
                self.program.auth = auth;
                self
            }
        }

        impl Default for $agent {
            fn default() -> Self {
                Self::new()
            }
        }

        #[praetor_turn::async_trait]
        impl praetor_turn::Agent for $agent {
            async fn probe(
                &self,
                host: &dyn praetor_turn::Launcher,
            ) -> Result<praetor_turn::Needs, praetor_turn::AgentError> {
                self.program.probe(host).await
            }

            async fn describe(&self, host: &dyn praetor_turn::Launcher) -> praetor_turn::Description {
                self.program.describe(host).await
            }

            async fn check_key(
                &self,
                host: &dyn praetor_turn::Launcher,
            ) -> Result<Option<String>, praetor_turn::AgentError> {
                self.program.check_key(host).await
            }

            async fn stream(
                &self,
                turn: &mut praetor_turn::Turn<'_>,
            ) -> Result<praetor_turn::Reply, praetor_turn::AgentError> {
                self.program.run_turn(&$driver, turn).await
            }
        }
    };
}

pub(crate) use program_agent;
