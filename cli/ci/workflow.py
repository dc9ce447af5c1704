"""The workflow that `init --ci` writes, for GitHub or GitLab, fitted to the project."""

import glob
import json
import os
import re
import shlex
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from evalconf.calls.providers import PROVIDERS, provider_of
from evalconf.core.environment import VARIABLE, run_git
from evalconf.core.errors import packages_of_extra
from evalconf.core.files import read_text, shown_path
from evalconf.project.loading import CONFIG_NAME, Project, load_project

_SET_SOURCE = "set EVALCONF_SOURCE in {} to a public git URL, or to a wheel in your repository"
_FORGES = r"github\.com|gitlab\.com|bitbucket\.org|codeberg\.org"
_PUBLIC_HOSTS = rf"(git\+)?https://({_FORGES})/"
_INSTALL = 'pip install "${EVALCONF_SOURCE:?set it above}"'
_USUAL_KEY = "  OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}\n"

_HOSTS = {"github": "GitHub", "gitlab": "GitLab"}


class Workflow(NamedTuple):
    """The file that tells a CI host what to run."""

    name: str  # its path, from the project's folder
    text: str
    warnings: list[str]


def make_workflow(root: Path, host: str) -> Workflow:
    """Write a host's workflow. It goes to the top of the repository, wherever the project is."""
    root = root.resolve()
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    inside = root.relative_to(top)
    title = "-".join(["evals", *re.findall(r"\w+", inside.as_posix())])
    text, warnings = read_text(Path(__file__).with_name(f"{host}.yml")), []
    if host == "github":
        path = top / ".github" / "workflows" / f"{title}.yml"
        text = _place_on_github(text, title, inside)
    else:
        path = top / ".gitlab-ci.yml"
        text = _place_on_gitlab(text, title, inside)
        if path.exists() and f".{title}:" not in read_text(path).splitlines():
            path = top / ".gitlab" / f"{title}.yml"
            warnings.append(f".gitlab-ci.yml exists: add `include: .gitlab/{title}.yml` to it")
    origin = _find_install_source(root, top)
    source = _without_login(_over_https(origin))
    text = text.replace('EVALCONF_SOURCE: ""', f"EVALCONF_SOURCE: {_quoted(source)}")
    if (root / CONFIG_NAME).exists():
        text = _fit_to_project(text, load_project(root))
    if needs := next(filter(Path.exists, (f / "requirements.txt" for f in (root, top))), None):
        text = text.replace("# and what your targets import", f"-r {_relative(needs, root)}")
    if doubt := _doubt_source(source, _HOSTS[host], was_private=source != origin):
        warnings.append(f"{doubt} {_SET_SOURCE.format(shown_path(path))}")
    for name in _list_set_addresses():
        warnings.append(f"{name} is set here; for live calls, give it to the CI job too")
    return Workflow(_relative(path, root), text, warnings)


def _list_set_addresses() -> list[str]:
    """The variables that send a provider's calls elsewhere. The job would go to the provider."""
    names = {name for provider in PROVIDERS.values() for name in provider.url_variables}
    return sorted(filter(os.environ.get, names))


def _place_on_github(text: str, title: str, inside: Path) -> str:
    text = text.replace("name: evals\n", f"name: {title}\n")
    for key, name in (("working-directory", "."), ("path", ".evalconf"), ("path", "runs.jsonl")):
        text = text.replace(f'{key}: "{name}"', f"{key}: {_quoted((inside / name).as_posix())}")
    return text


def _place_on_gitlab(text: str, title: str, inside: Path) -> str:
    text = re.sub(r"(?m)(^\.?|extends: \.)evals\b", rf"\g<1>{title}", text)
    for name in (".evalconf", "report.md", "runs.jsonl", "junit.xml"):
        text = text.replace(f'"{name}"', _quoted((inside / name).as_posix()))
    enter = f"    - {_quoted(f'cd {shlex.quote(inside.as_posix())}')}\n" if inside.parts else ""
    return text.replace('    - cd "."\n', enter)


def _doubt_source(source: str, host: str, *, was_private: bool) -> str:
    """Why the host may not be able to install evalconf from here, as the start of a warning."""
    if not source:
        return "pip kept no record of evalconf's origin;"
    if source.startswith("file:"):
        return f"evalconf was installed from {source}, which {host} cannot reach;"
    if not (source.startswith("./") or re.match(_PUBLIC_HOSTS, source)):
        return (
            f"evalconf was installed from {source}, and {host} has neither your keys nor your "
            "network; unless that is public,"
        )
    if was_private:
        return (
            f"the workflow installs evalconf from {source} without your login; if that is private,"
        )
    return ""


def _fit_to_project(text: str, project: Project) -> str:
    """Install the extras and pass on the secrets that its settings need."""
    if extras := _find_extras(project):
        packages = [name for extra in extras for name in packages_of_extra(extra)]
        text = text.replace(_INSTALL, " ".join([_INSTALL, *packages]))
        text = text.replace("name: Install", f"name: Install with {', '.join(extras)}")
    if variables := _find_variables(project):
        lines = (f"  {name}: ${{{{ secrets.{name} }}}}\n" for name in variables)
        text = text.replace(_USUAL_KEY, "".join(lines))
    return text


def _find_extras(project: Project) -> list[str]:
    collections = project.config.collections.values()
    backends = [(one.backend, one.retrieval.method) for one in collections]
    patterns = [pattern for suite in project.config.suites.values() for pattern in suite.cases]
    needed = {
        "parquet": any(_finds_parquet(project.root, pattern) for pattern in patterns),
        "postgres": any(backend and backend.postgres for backend, _ in backends),
        "dense": any(method != "bm25" for _, method in backends),
    }
    return [extra for extra, is_needed in needed.items() if is_needed]


def _finds_parquet(root: Path, pattern: str) -> bool:
    found = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (may be absolute)
    paths = [root / name for name in (pattern, *found)]
    return any(path.suffix.lower() == ".parquet" or any(path.rglob("*.parquet")) for path in paths)


def _find_variables(project: Project) -> list[str]:
    """The models' keys, and each ${VARIABLE} that has no default."""
    settings = json.dumps(project.source.value, default=str)
    names = {found[1] for found in VARIABLE.finditer(settings) if found[2] is None}
    for model in project.config.models.values():
        provider, _ = provider_of(model.name)
        if model.api_key_env:
            names.add(model.api_key_env)
        elif provider:
            names.update(provider.key_variables[:1])
    # GitHub sets its own variables, and allows no secret of such a name.
    return sorted(name for name in names if re.fullmatch(r"(?!GITHUB_)\w+", name, re.ASCII))


def _find_install_source(root: Path, top: Path) -> str:
    """What pip recorded of this copy. Never its bare name, which anyone could register."""
    try:
        record = json.loads(metadata.distribution("evalconf").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return ""
    url: str = record["url"]
    part = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
    if vcs := record.get("vcs_info"):
        if not url.startswith("file:"):
            return f"{vcs['vcs']}+{url}@{vcs['commit_id']}{part}"
    elif not url.startswith("file:"):
        return url + part
    local = Path(url2pathname(urlsplit(url).path)).resolve()
    is_clone = (local / ".git").exists()
    if is_clone and (remote := _remote_of(local)):
        commit = vcs["commit_id"] if vcs else run_git(local, "rev-parse", "HEAD")
        return f"git+{remote}@{commit}"
    if local.is_relative_to(top) and (local == top or not is_clone):
        return f"./{_relative(local, root)}"
    return url


def _remote_of(clone: Path) -> str | None:
    remote = run_git(clone, "remote", "get-url", "origin")
    if short := re.fullmatch(r"([\w.-]+@[\w.-]+):/?(.+)", remote):
        remote = f"ssh://{short[1]}/{short[2]}"
    return remote if re.match(r"(https?|ssh)://", remote) else None


def _over_https(source: str) -> str:
    """A runner has no SSH key, and these hosts serve the same path over HTTPS."""
    return re.sub(rf"^git\+ssh://git@({_FORGES})[:/]", r"git+https://\1/", source)


def _without_login(url: str) -> str:
    """The workflow is committed, so no token may stay in it."""
    url = re.sub(r"^((?:\w+\+)?https?://)[^/]*@", r"\1", url)
    return re.sub(r"\?[^#]*?(?=@[0-9a-f]+(?:#|$)|#|$)", "", url)


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
