//! Maven, which finds its local repository through Java's `user.home`.

use super::*;

const PARENT: &str = "<groupId>own</groupId><artifactId>dep</artifactId><version>1</version>";

fn pom(body: &str) -> String {
    format!("<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>{body}</project>")
}

#[test]
fn it_reads_the_users_local_repository_and_not_the_settings_beside_it() {
    with_tools(&["java", "mvn"], |mut project| {
        // Java asks the password database, which does not know this user's home.
        project.set("MAVEN_OPTS", format!("-Duser.home={}", project.outside("home").display()));
        let parent = pom(&format!("{PARENT}<properties><said>dep 1</said></properties>"));
        project.write("../home/.m2/repository/own/dep/1/dep-1.pom", parent);
        let own = "<artifactId>app</artifactId><name>${said}</name>";
        project.write("pom.xml", pom(&format!("<parent>{PARENT}</parent>{own}")));
        let server = "<server><id>other</id><password>canary</password></server>";
        // Maven takes the cached file only from the mirror that it came from.
        project.write("../home/.m2/repository/own/dep/1/_remote.repositories", "dep-1.pom>ours=");
        let mirror = "<id>ours</id><mirrorOf>*</mirrorOf><url>https://maven.test/</url>";
        let mirrors = format!("<mirrors><mirror>{mirror}</mirror></mirrors>");
        let settings = format!("<settings><servers>{server}</servers>{mirrors}</settings>");
        project.write("../home/.m2/settings.xml", settings);
        project.write("../home/.gradle/gradle.properties", "token=canary");
        project.commit();
        let stack = Stack { project, registry: Server::start(), tests: "mvn -B validate" };
        stack.works_from_the_users_caches();

        let project = &stack.project;
        let home =
            r#"java -XshowSettings:properties -version 2>&1 | grep -x " *user.home = $HOME""#;
        project.inside(home).exits(0);
        project.assert_copy_on_write(&[".m2/repository"]);
        project.assert_credentials_hidden(&[".m2/settings.xml", ".gradle/gradle.properties"]);
    });
}

#[test]
fn it_asks_for_a_repository_through_the_proxy() {
    with_tools(&["java", "mvn"], |project| {
        let repository = "<repository><id>central</id><url>https://maven.test/</url></repository>";
        let own = format!("<artifactId>app</artifactId><repositories>{repository}</repositories>");
        project.write("pom.xml", pom(&format!("<parent>{PARENT}</parent>{own}")));
        project.commit();
        project.inside("mvn -B validate").exits(1).says("praetor sandbox allow maven.test");
    });
}
