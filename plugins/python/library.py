"""The standard library and the time zones. Their files exist only while the component is built, so they are kept in memory."""

import contextlib
import gc
import importlib
import importlib.abc
import importlib.util
import io
import pkgutil
import sys
import sysconfig
import types
import warnings
import zlib
import zoneinfo
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path

# The host mounts the operator's packages here, so a look for any other file in it finds nothing and is no refusal.
ROOT = Path("/python")
SITE_PACKAGES = "/python/site-packages"
# Where componentize-py puts this plugin's own modules, and its bindings.
OWN_FOLDERS = tuple(f"{folder}/" for folder in sys.path if not folder.startswith(str(ROOT)))
# Modules that need a screen or a process, or that do something when they are imported.
SKIPPED = {"antigravity", "ensurepip", "idlelib", "test", "this", "tkinter", "turtle", "turtledemo", "venv"}


class Sources(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Serves `python3 -m`, and the lines that a traceback shows."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.packed: dict[str, bytes] = {}
        for path in ROOT.rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            if parts[0] not in SKIPPED:
                self.paths[".".join(parts).removesuffix(".__init__")] = str(path)
                self.packed[str(path)] = zlib.compress(path.read_bytes(), 1)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self.paths:
            return None
        return importlib.util.spec_from_file_location(name, self.paths[name], loader=self)

    def get_filename(self, name: str) -> str:
        if name not in self.paths:
            raise ImportError(name)
        return self.paths[name]

    def get_data(self, path: str) -> bytes:
        if path not in self.packed:
            raise FileNotFoundError(path)
        return zlib.decompress(self.packed[path])


def build_in() -> None:
    with warnings.catch_warnings(action="ignore"):
        for name in sorted(sys.stdlib_module_names - SKIPPED):
            _preload(name)
    sysconfig.get_config_vars()
    _keep_time_zones()
    sources = Sources()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), sources)
    for name, module in sys.modules.items():
        if name in sources.paths and module.__spec__ and isinstance(module.__spec__.loader, SourceFileLoader):
            module.__loader__ = module.__spec__.loader = sources
    # A traceback would look for these files, which are outside every mount.
    for function in gc.get_objects():
        if isinstance(function, types.FunctionType) and function.__code__.co_filename.startswith(OWN_FOLDERS):
            function.__code__ = function.__code__.replace(co_filename="<creel>")
    # A collection would touch every page of all this, and so copy it.
    gc.collect()
    gc.freeze()


def forget_own_modules() -> None:
    """Leaves names such as `app` to the user's modules."""
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(OWN_FOLDERS):
            del sys.modules[name]
    sys.path_importer_cache.clear()


def _preload(name: str) -> None:
    """An import that is done now costs a call nothing."""
    with contextlib.suppress(Exception):
        for module in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", [])):
            if module.name not in ("__main__", "test", "tests"):
                _preload(f"{name}.{module.name}")


def _keep_time_zones() -> None:
    package = Path(str(importlib.import_module("tzdata").__file__)).parent
    zones = {name: (package / "zoneinfo" / name).read_bytes() for name in (package / "zones").read_text().split()}

    def load_tzdata(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath([])
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = load_tzdata
    zoneinfo.available_timezones = lambda: set(zones)
