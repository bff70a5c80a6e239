//! Toolchains under the home folder work, and the credentials beside them stay hidden.

use std::path::Path;

use crate::fixture::*;

/// A program that works only if it can read the file `needs`, counted from its real folder.
fn program(project: &Project, path: &str, needs: &str) {
    let path = format!("../home/{path}");
    project.write(
        &path,
        format!("#!/bin/sh\nexec cat \"$(dirname \"$(readlink -f \"$0\")\")/{needs}\"\n"),
    );
    let (folder, name) = path.rsplit_once('/').unwrap();
    project.write(&format!("{folder}/{needs}"), format!("{name} works\n"));
    project.shell(&format!("chmod +x {path}"));
}

fn plant(project: &Project, secrets: &[&str]) {
    secrets.iter().for_each(|name| project.write(&format!("../home/{name}"), "# canary\n"));
}

#[test]
fn the_layouts_of_nvm_pyenv_uv_and_global_npm_packages() {
    let secrets = [
        ".npmrc",
        ".nvm/.npmrc",
        ".nvm/versions/node/v22/etc/npmrc",
        ".pypirc",
        ".pyenv/versions/3.13/pip.conf",
        ".local/share/uv/credentials/credentials.toml",
        ".local/share/keyrings/login.keyring",
        ".local/share/mise/installs/node/22/etc/npmrc",
        ".config/uv/uv.toml",
        "global/etc/npmrc",
        "tool/token",
    ];
    for level in confining_levels() {
        let mut project = Project::at_level(level);
        program(&project, ".nvm/versions/node/v22/lib/node_modules/npm/bin/nvm-npm", "../../dep/x");
        program(&project, ".nvm/versions/node/v22/bin/nvm-node", "../include/node.h");
        program(&project, ".pyenv/versions/3.13/bin/pyenv-python", "../lib/python3.13/os.py");
        program(&project, ".local/share/uv/python/3.13/bin/uv-python", "../lib/python3.13/os.py");
        program(&project, ".local/share/uv/tools/ruff/bin/uv-tool", "../lib/ruff.py");
        program(&project, "global/lib/node_modules/cli/bin/global-cli", "../../dep/x");
        program(&project, "tool/bin/plain", "beside");
        project.write("../home/.pyenv/version", "3.13");
        project.write(
            "../home/.pyenv/shims/pyenv-python",
            "#!/bin/sh\nexec $PYENV_ROOT/versions/$(cat $PYENV_ROOT/version)/bin/pyenv-python\n",
        );
        project.shell(
            "cd ~; mkdir .local/bin global/bin; chmod +x .pyenv/shims/*
            ln -s ../lib/node_modules/npm/bin/nvm-npm .nvm/versions/node/v22/bin
            ln -s ../lib/node_modules/cli/bin/global-cli global/bin
            ln -s ~/.local/share/uv/*/*/bin/uv-* .local/bin",
        );
        plant(&project, &secrets);
        // The home folder itself is on PATH too, by a common slip.
        for folder in [
            ".nvm/versions/node/v22/bin",
            ".pyenv/shims",
            ".local/bin",
            "global/bin",
            "tool/bin",
            "",
        ] {
            project.prepend_path(project.outside("home").join(folder));
        }
        let names =
            ["nvm-npm", "nvm-node", "pyenv-python", "uv-python", "uv-tool", "global-cli", "plain"];
        let expected: String = names.iter().map(|name| format!("{name} works\n")).collect();
        assert_eq!(project.inside(&names.join("; ")).exits(0).stdout, expected);
        project.assert_hidden(&secrets);
        let spoil = format!("echo >> {}", project.outside("home/tool/bin/plain").display());
        assert_ne!(project.inside(&spoil).code, Some(0));
        project.shell(&spoil);
    }
}

#[test]
fn the_layouts_of_conda_and_of_an_unpacked_go() {
    let secrets = ["conda/.condarc", "conda/etc/conda/condarc", ".local/share/keyrings/login"];
    for level in confining_levels() {
        let mut project = Project::at_level(level);
        program(&project, "conda/bin/conda-initdb", "../share/postgres.bki");
        program(&project, "sdk/go1/bin/sdk-go", "../src/runtime/proc.go");
        program(&project, ".local/bin/mine", "../lib/local.so");
        project.shell("cd; mkdir -p conda/conda-meta .local/conda-meta sdk/go1/pkg/tool");
        plant(&project, &secrets);
        for prefix in ["conda", "sdk/go1", ".local"] {
            project.prepend_path(project.outside("home").join(prefix).join("bin"));
        }
        let ran = project.inside("conda-initdb; sdk-go; mine").exits(0);
        assert_eq!(ran.stdout, "conda-initdb works\nsdk-go works\nmine works\n");
        project.assert_hidden(&secrets);
    }
}

#[test]
fn rustup() {
    let Some(folder) = has_program("rustup") else { return };
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
    let Some(root) = toolchain.ancestors().nth(2).filter(|root| root.join("toolchains").is_dir())
    else {
        skip("these tests were not built by a toolchain of rustup's");
        return;
    };
    for level in confining_levels() {
        let mut project = Project::at_level(level);
        let secrets = [".cargo/credentials.toml", ".cargo/credentials"];
        plant(&project, &secrets);
        project.shell(&format!(
            "mkdir ~/.cargo/bin; cd ~/.cargo/bin; cp {}/rustup .; ln -s rustup rustc; ln -s rustup cargo",
            folder.display()
        ));
        project.prepend_path(project.outside("home/.cargo/bin"));
        project.set("RUSTUP_HOME", root);
        project.set("RUSTUP_TOOLCHAIN", toolchain.file_name().unwrap());
        let build =
            "echo 'fn main() { print!(\"built\") }' | rustc -o built - && ./built && cargo -V";
        project.inside(build).exits(0).says("builtcargo 1.");
        project.assert_hidden(&secrets);
    }
}

#[test]
fn mise() {
    for level in confining_levels() {
        let mut project = Project::at_level(level);
        if !project.uses("mise") {
            return;
        }
        project.set("MISE_OFFLINE", "1");
        program(&project, ".local/share/mise/installs/node/22.0.0/bin/node", "../include/node.h");
        let config = "[tools]\nnode = '22.0.0'\n[env]\nTOKEN = 'canary'\n";
        project.write("../home/.config/mise/config.toml", config);
        project.shell("mise reshim");
        project.prepend_path(project.outside("home/.local/share/mise/shims"));
        project.inside("node; mise env").exits(0).says("node works").omits("canary");
        project.assert_hidden(&[".config/mise/config.toml"]);
    }
}
