"""Gives the `parallelgpu` distribution its dependencies.

In a clone they name `packages/*` by URL, so that installing it needs nothing published. `nox -s build` works on a
copy with no `packages` folder, so the distributions that it makes name them by version.
"""

from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class WorkspaceHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        def pinned(requirement: str) -> str:
            if not requirement.startswith("parallelgpu-"):
                return requirement
            folder = Path(self.root, "packages", requirement)
            return f"{requirement} @ {folder.as_uri()}" if folder.is_dir() else f"{requirement}=={metadata['version']}"

        metadata["dependencies"] = [pinned(each) for each in self.config["dependencies"]]
        metadata["optional-dependencies"] = {
            extra: [pinned(each) for each in requirements] for extra, requirements in self.config["extras"].items()
        }
