"""A build backend with no dependencies, which also makes the wheels of the tests' index."""
import os, tomllib, zipfile


def wheel(folder, name, version, files, needs=()):
    info, file = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
    needs = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{name} = {name}:main\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(os.path.join(folder, file), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return file


def project_wheel(folder, files):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    return wheel(folder, project["name"], project["version"], files, project.get("dependencies", ()))


def build_wheel(folder, config_settings=None, metadata_directory=None):
    return project_wheel(folder, {name: open(f"src/{name}").read() for name in os.listdir("src")})


def build_editable(folder, config_settings=None, metadata_directory=None):
    return project_wheel(folder, {"app.pth": os.path.abspath("src") + "\n"})


def publish(index, name, sources):
    os.mkdir(f"{index}/{name}")
    files = [wheel(f"{index}/{name}", name, n, {f"{name}.py": text}) for n, text in enumerate(sources, 1)]
    with open(f"{index}/{name}/index.html", "w") as page:
        page.writelines(f"<a href='{file}'>{file}</a>\n" for file in files)


if __name__ == "__main__":
    index = os.path.dirname(__file__)
    publish(index, "backend", [open(__file__).read()])
    publish(index, "dep", [f"def main(): import app; print('dep {n}', app.NAME)" for n in (1, 2)])
