# shellcheck shell=sh
# For the scripts beside this one: a scratch folder outside the checkout, and one build folder.
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Every build then compiles the dependencies alike, inside the workspace or not.
export CARGO_TARGET_DIR="$root/target/install" CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

# Runs a command in a new, empty folder, as a user who has never run praetor.
as_newcomer() {
    user=$(mktemp -d "$scratch/user.XXXXXX")
    mkdir "$user/home" "$user/project"
    (cd "$user/project" && env -i HOME="$user/home" PATH="$(dirname "$(command -v git)"):/usr/bin:/bin" "$@")
}
