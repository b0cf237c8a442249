"""The engine's own store for one of zarr-python's, where it is sure to reach the same data as the same user.

Types are compared exactly, because a subclass or a wrapper may do anything. They are compared by name, so
that no optional package is imported.
"""

from __future__ import annotations

import importlib
import os
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from zarr.storage import FsspecStore, LocalStore, ObjectStore

from zshard._native import Source

# A folder, or a URL with its storage options.
Place: TypeAlias = Path | tuple[str, dict[str, Any]]

# They tell fsspec how to run, not where to go.
_PLUMBING = {"asynchronous", "loop", "skip_instance_cache", "use_listings_cache", "auto_mkdir"}
# A store that takes other errors to mean "not there" has rules of its own.
_ABSENT = {FileNotFoundError, IsADirectoryError, NotADirectoryError}
_S3_OPTIONS = {"anon", "key", "secret", "token", "endpoint_url", "region_name", "requester_pays"}
_BOTO_ENDPOINT_SWITCHES = ("ignore_configured_endpoint_urls", "use_dualstack_endpoint", "use_fips_endpoint")
_AZURE_CREDENTIALS = {"account_key", "sas_token", "connection_string"}


def own_store(store: Any, extra_options: Mapping[str, Any]) -> tuple[Source, bool] | None:
    """The source and whether it is local, or None if `store` must be reached through the adapter."""
    place = _place(store)
    if place is None:
        return None
    if isinstance(place, Path):
        return Source.folder(place), True
    url, options = place
    # The engine would read it as a query.
    if "?" in url:
        return None
    pairs = [(name, str(value)) for name, value in {**options, **extra_options}.items()]
    try:
        return Source.url(url, pairs), False
    except ValueError:
        if extra_options:
            raise
        return None


def folder_of(store: Any) -> Path | None:
    """The folder on this machine that `store` plainly is."""
    place = _place(store)
    return place if isinstance(place, Path) else None


def _place(store: Any) -> Place | None:
    if type(store) is LocalStore:
        return store.root
    if type(store) is FsspecStore and set(store.allowed_exceptions) <= _ABSENT:
        return _from_fsspec(store.fs, store.path)
    if type(store) is ObjectStore:
        return _from_obstore(store.store)
    return None


def type_name(value: object) -> str:
    """The package and the class of `value`."""
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"


def _from_fsspec(system: Any, path: str) -> Place | None:
    given = dict(system.storage_options)
    given.update(given.pop("client_kwargs", None) or {})
    options = {name: value for name, value in given.items() if name not in _PLUMBING and value is not None}
    path = system._strip_protocol(path)
    match type_name(system):
        case "fsspec.AsyncFileSystemWrapper" if type_name(system.sync_fs) == "fsspec.LocalFileSystem":
            return Path(system.sync_fs._strip_protocol(path))
        case _ if system.storage_args:
            return None
        # aiohttp undoes a Content-Encoding, and takes no proxy from the environment.
        case "fsspec.HTTPFileSystem" if not options and not _is_proxied(path):
            return path, {"decompress": True}
        case "s3fs.S3FileSystem" if options.keys() <= _S3_OPTIONS:
            configured = _from_boto(options)
            return None if configured is None else (f"s3://{path}", configured | options)
        case "gcsfs.GCSFileSystem" | "gcsfs.ExtendedGcsFileSystem" if _is_plain_gcs(options):
            return f"gs://{path}", {"token": options["token"]}
        case "adlfs.AzureBlobFileSystem" if _is_plain_azure(options):
            return f"az://{path}", options
    return None


def _is_proxied(url: str) -> bool:
    """Whether the engine might send `url` to a proxy."""
    return bool(urllib.request.getproxies().keys() & {"all", url.partition(":")[0]})


def _from_boto(options: Mapping[str, Any]) -> dict[str, Any] | None:
    """What boto adds to `options` from ~/.aws and the environment, or None if the engine cannot follow it."""
    variables = os.environ
    if not (options.get("anon") or "key" in options or "AWS_ACCESS_KEY_ID" in variables):
        return None
    session = importlib.import_module("botocore.session").Session()
    profile = session.get_scoped_config()
    has_endpoint = "endpoint_url" in options or "AWS_ENDPOINT_URL" in variables
    is_elsewhere = (
        (not has_endpoint and profile.keys() & {"endpoint_url", "services", "s3"})
        or "virtual" in str(profile.get("s3"))
        or any(map(session.get_config_variable, _BOTO_ENDPOINT_SWITCHES))
    )
    if is_elsewhere:
        return None
    found = {
        "region_name": session.get_config_variable("region"),
        "ca_bundle": session.get_config_variable("ca_bundle") or variables.get("REQUESTS_CA_BUNDLE"),
    }
    return {name: value for name, value in found.items() if value}


def _is_plain_gcs(options: Mapping[str, Any]) -> bool:
    is_plain = options.keys() <= {"token", "project"} and "STORAGE_EMULATOR_HOST" not in os.environ
    return is_plain and options.get("token") == "anon"


def _is_plain_azure(options: Mapping[str, Any]) -> bool:
    names = options.keys() - {"account_name"}
    return bool(names) and names <= _AZURE_CREDENTIALS


def _from_obstore(store: Any) -> Place | None:
    """obstore is built on the engine's own client library, and has the same options."""
    name = type_name(store)
    if name == "obstore.LocalStore":
        return Path(store.prefix or "/")
    if name == "obstore.HTTPStore":
        return store.url, {"decompress": False, **(store.client_options or {})}
    schemes = {"obstore.S3Store": "s3", "obstore.GCSStore": "gs", "obstore.AzureStore": "az"}
    if name not in schemes or store.credential_provider is not None:
        return None
    options = {**store.config, **(store.client_options or {})}
    if schemes[name] == "s3":
        # obstore reads no AWS profile, so one must not change who the caller is.
        options["profile"] = ""
    bucket = options.pop("container_name" if schemes[name] == "az" else "bucket")
    return f"{schemes[name]}://{bucket}/{store.prefix or ''}", options
