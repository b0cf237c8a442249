"""A program that prints the credentials of an AWS profile, as a `credential_process` does.

The engine runs it for roles and single sign-on, and again before they expire. As a process of its own it
needs no GIL, and works in a forked child.
"""

import importlib
import importlib.util
import json
import subprocess
import sys

# -P keeps this folder, with its `dask` and `xarray`, off the path.
COMMAND = [sys.executable, "-P", __file__]


def _export(profile: str) -> None:
    if importlib.util.find_spec("botocore") is None:
        try:
            sys.exit(subprocess.call(["aws", "configure", "export-credentials", f"--profile={profile}"]))
        except FileNotFoundError:
            sys.exit("a role or single sign-on needs botocore or the AWS command line: pip install botocore")
    try:
        found = importlib.import_module("botocore.session").Session(profile=profile).get_credentials()
        keys = found and found.get_frozen_credentials()
    except Exception as error:
        sys.exit(str(error))
    if keys is None:
        sys.exit("botocore found none")
    end = getattr(found, "_expiry_time", None)
    fields = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "SessionToken": keys.token}
    print(json.dumps({"Version": 1, **fields, "Expiration": end and end.isoformat()}))


if __name__ == "__main__":
    _export(sys.argv[1].removeprefix("--profile="))
