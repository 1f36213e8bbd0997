"""Clients for S3. Each process takes its keys from its own environment, so that none travel in a task."""

import os
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from obstore.exceptions import InvalidPathError
from obstore.store import S3Store

#: How long a server may be silent, which it also is while one part is uploaded, and how long a request is tried.
#: The rest of 30 s is for ending the run.
PATIENCE_SECONDS = 22
#: obstore's `timeout` covers a whole download, and cannot be turned off.
_NO_LIMIT = timedelta(days=365)
_PAGE_KEYS = 1000
_MOST_FOLDERS_A_PAGE = 10
_MOST_CHILDREN = 5000
_UNADDRESSABLE = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f]")


class Listed(NamedTuple):
    key: str  #: under the storage's own prefix
    size: int = 0
    e_tag: str = ""


def _endpoint() -> str:
    names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    return next(filter(None, map(os.environ.get, names)), "")


def _bucket_and_prefix(url: str) -> tuple[str, str]:
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    return bucket, prefix


@cache
def _client(url: str, _environment: tuple[tuple[str, str], ...]) -> S3Store:
    bucket, prefix = _bucket_and_prefix(url)
    patience = timedelta(seconds=PATIENCE_SECONDS)
    options: Any = {"allow_http": _endpoint().startswith("http://"), "timeout": _NO_LIMIT, "read_timeout": patience}
    retries: Any = {"max_retries": 6, "retry_timeout": patience}
    return S3Store(bucket, prefix=prefix or None, client_options=options, retry_config=retries)


def client(url: str) -> S3Store:
    """One for each URL, for as long as the environment stays the same."""
    return _client(url, tuple((name, value) for name, value in os.environ.items() if name.startswith("AWS_")))


def is_addressable(key: str) -> bool:
    r"""Whether obstore can ask for this key. S3 itself takes any.

    >>> [is_addressable(key) for key in ("a/.b.stl", "a//b.stl", "a/../b.stl", "Icon\r")]
    [True, False, False, False]
    """
    return not _UNADDRESSABLE.search(key)


class Page(NamedTuple):
    """Some of the objects under a prefix, and the jobs that list the rest. Those can run side by side."""

    objects: list[Listed]
    further: list[Callable[[], "Page"]]


def _listed(found: Any) -> Listed:
    return Listed(found["path"], found["size"], found["e_tag"] or "")


def list_objects(url: str, prefix: str = "") -> Iterator[Listed]:
    """Every object under a prefix. Some may come twice."""
    try:
        for page in client(url).list(prefix or None, chunk_size=_PAGE_KEYS):
            yield from map(_listed, page)
    except InvalidPathError:
        yield from _list_any_keys(url, prefix)


def _next_page(remaining: Iterator[Listed]) -> Page:
    objects = list(islice(remaining, _PAGE_KEYS))
    return Page(objects, [partial(_next_page, remaining)] if len(objects) == _PAGE_KEYS else [])


def _is_wide(url: str, prefix: str) -> bool:
    """Whether it has very many children. obstore would hold them all at once before it said so."""
    return any(islice(_list_any_keys(url, prefix, Delimiter="/"), _MOST_CHILDREN, None))


def first_page(url: str, prefix: str) -> Page:
    """A prefix of large folders is listed folder by folder. Any other takes fewer requests as one long list."""
    page = _next_page(list_objects(url, prefix))
    folders = {each.key.removeprefix(f"{prefix}/").partition("/")[0] for each in page.objects}
    if not page.further or len(folders) > _MOST_FOLDERS_A_PAGE or _is_wide(url, prefix):
        return page
    try:
        found = client(url).list_with_delimiter(prefix or None)
    except InvalidPathError:
        return page
    if prefix in found["common_prefixes"]:  # obstore's name for the folder of keys that start with a slash
        return page
    further: list[Callable[[], Page]] = [partial(first_page, url, folder) for folder in found["common_prefixes"]]
    return Page(list(map(_listed, found["objects"])), further)


def list_children(url: str, prefix: str = "") -> list[str]:
    """The keys of the objects and folders directly under a prefix."""
    try:
        found = client(url).list_with_delimiter(prefix or None)
        return [*found["common_prefixes"], *(each["path"] for each in found["objects"])]
    except InvalidPathError:
        return [each.key for each in _list_any_keys(url, prefix, Delimiter="/")]


def _botocore_client() -> Any:
    """With the settings that obstore takes, which do not include the profiles in ~/.aws."""
    import botocore.config
    import botocore.session

    defaults = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
    session = botocore.session.Session({name: (None, None, value, None) for name, value in defaults.items()})
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)  # slow, and unused
    is_anonymous = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    config = botocore.config.Config(
        signature_version=botocore.UNSIGNED if is_anonymous else "s3v4",
        connect_timeout=PATIENCE_SECONDS / 2,
        read_timeout=PATIENCE_SECONDS / 2,
        retries={"total_max_attempts": 2},
    )
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return session.create_client("s3", region, endpoint_url=_endpoint() or None, config=config)


def _list_any_keys(url: str, prefix: str, **options: str) -> Iterator[Listed]:
    """obstore gives up a whole listing at one key that it cannot address. botocore is slower, but takes any."""
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, root = _bucket_and_prefix(url)
    top = f"{root}/" if root else ""
    below = f"{top}{prefix}/" if prefix else top
    try:
        paginator = _botocore_client().get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=bucket, Prefix=below, **options):
            for folder in page.get("CommonPrefixes", []):
                yield Listed(folder["Prefix"].removeprefix(top).removesuffix("/"))
            for each in page.get("Contents", []):
                yield Listed(each["Key"].removeprefix(top).removesuffix("/"), each["Size"], each.get("ETag", ""))
    except ClientError as error:
        raise OSError(f"<Code>{error.response['Error'].get('Code')}</Code>") from None  # as obstore quotes it
    except BotoCoreError as error:
        raise OSError(str(error)) from None
