//! Go, with its module cache and its build cache.

use super::*;

fn stack(mut project: Project) -> Stack {
    let registry = Server::start();
    for (n, version) in [(1, "v1.1.0"), (2, "v1.2.0")] {
        let (module, served) = (format!("dep.invalid/dep@{version}"), "dep.invalid/dep/@v");
        let manifest = "module dep.invalid/dep\n";
        registry.publish(&format!("source{n}/{module}/go.mod"), manifest);
        let code = format!("package dep\nconst Name = \"dep {n}\"\n");
        registry.publish(&format!("source{n}/{module}/dep.go"), code);
        registry.publish(&format!("{served}/{version}.mod"), manifest);
        let info = json!({"Version": version}).to_string();
        registry.publish(&format!("{served}/{version}.info"), info);
        project.shell(&format!(
            "cd {} && python3 -c 'import glob, zipfile
with zipfile.ZipFile(\"../{served}/{version}.zip\", \"w\") as archive:
    for file in glob.glob(\"{module}/*\"): archive.write(file)'",
            registry.path(&format!("source{n}")).display()
        ));
    }
    project.set("GOPROXY", registry.url());
    // Only the user's shell adds modules, so only it would ask for their sums.
    project.set("GONOSUMDB", "dep.invalid");
    // The scratch folder could not be removed otherwise.
    project.set("GOFLAGS", "-modcacherw");
    // With no other import, only the runtime has to be compiled.
    let main = "package main\nimport \"dep.invalid/dep\"\nfunc main() { println(dep.Name) }\n";
    project.write("main.go", main);
    project.shell("go mod init app && go get dep.invalid/dep@v1.1.0 && go run .");
    project.commit();
    Stack { project, registry, tests: "(go run . 2>&1)" }
}

#[test]
fn it_builds_from_the_users_caches_and_fetches_each_set_of_modules_once() {
    with_tools(&[], |project| {
        let stack = stack(project);
        stack.works_from_the_users_caches();
        let project = &stack.project;
        // `-v` names the packages that are compiled.
        let build = "echo 'func unused() {}' >> main.go; go build -v -o /tmp/app";
        project.inside(build).exits(0).says("app\n").omits("runtime");
        project.assert_copy_on_write(&["go/pkg/mod", ".cache/go-build"]);
        project.write("../home/.netrc", "machine other.invalid login me password canary\n");
        project.write("../home/go/src/private/token", "canary");
        project.assert_credentials_hidden(&[".netrc", "go/src/private/token"]);

        let upgrade = "go get dep.invalid/dep@v1.2.0";
        stack.installs_once(upgrade, "echo $1 > VERSION", "v1.2.0.zip", FETCHING);
    });
}
